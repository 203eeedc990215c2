"""Train a small CNN on Fashion-MNIST, prune it in several ways, and fine-tune each.

python examples/fashion_mnist/train.py DATA build/fashion_mnist

DATA has the data set's four .gz files. The folder gets a model for each pruning, and the images
and labels as .npy. The test images are only copied: nothing here looks at them.
"""

import argparse
import copy
import gzip
import warnings
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils import prune

import dstc

VALIDATION = 5_000
"""The last of the training images, which are kept for calibration and for every choice."""
EPOCHS, FINE_TUNING_EPOCHS, BATCH = 5, 3, 128
PRUNINGS = {
    "dense": None,
    "two_four": "2:4",
    "plain": "0.85",
    "balanced_16": "balanced:0.85:16",
    "balanced_1": "balanced:0.85:1",
}
"""The dense model trains for as long as the others, so that the comparison is fair."""
PRUNED_LAYERS = "conv2", "conv3", "conv4"
"""They have 98% of the multiply-adds."""


def network() -> nn.Module:
    """Layers of 32 or 64 filters fill whole tiles."""
    layers = OrderedDict(
        conv1=nn.Conv2d(1, 32, 5, stride=2, padding=2),
        relu1=nn.ReLU(),
        conv2=nn.Conv2d(32, 64, 3, padding=1),
        relu2=nn.ReLU(),
        pool2=nn.MaxPool2d(2),
        conv3=nn.Conv2d(64, 64, 3, padding=1),
        relu3=nn.ReLU(),
        conv4=nn.Conv2d(64, 64, 3, padding=1),
        relu4=nn.ReLU(),
        pool4=nn.MaxPool2d(3, stride=2),
        flatten=nn.Flatten(),
        scores=nn.Linear(64 * 3 * 3, 10),
    )
    return nn.Sequential(layers).to(memory_format=torch.channels_last)


def read(data: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels are from 0 to 1, so that the background stays zero."""
    images, labels = (
        np.frombuffer(gzip.decompress((data / name).read_bytes()), np.uint8, offset=header)
        for name, header in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    return images.reshape(-1, 1, 28, 28) / np.float32(255), labels.astype(np.int64)


def train(model: nn.Module, images: np.ndarray, labels: np.ndarray, epochs: int) -> None:
    torch.manual_seed(epochs)  # each pruning sees the same batches
    x, y, steps = torch.from_numpy(images), torch.from_numpy(labels), -(-len(images) // BATCH)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, epochs * steps, pct_start=0.2)
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimiser.step()
            schedule.step()


@torch.no_grad()
def accuracy(model: nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    answers = [model(batch).argmax(1) for batch in torch.from_numpy(images).split(BATCH)]
    return float(np.mean(torch.cat(answers).numpy() == labels))


def export(model: nn.Module, path: Path) -> None:
    # The older exporter needs no further package, and names each node after its module.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            model,
            (torch.zeros(1, 1, 28, 28),),
            path,
            dynamo=False,
            input_names=["image"],
            output_names=["scores"],
            dynamic_axes={"image": {0: "N"}, "scores": {0: "N"}},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    data, folder = vars(parser.parse_args()).values()
    images, labels = read(data, "train")
    training = images[:-VALIDATION], labels[:-VALIDATION]
    validation = images[-VALIDATION:], labels[-VALIDATION:]
    folder.mkdir(parents=True, exist_ok=True)
    for name, (x, y) in {"validation": validation, "test": read(data, "t10k")}.items():
        np.save(folder / f"{name}_images.npy", x)
        np.save(folder / f"{name}_labels.npy", y)

    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # Adam's state of a dead unit decays to them, and they are slow
    trained = network()
    train(trained, *training, EPOCHS)
    print(f"trained: {accuracy(trained, *validation):.2%} of the validation images", flush=True)
    for name, pruning in PRUNINGS.items():
        model = copy.deepcopy(trained)
        layers = dict.fromkeys(PRUNED_LAYERS, pruning) if pruning else {}
        masks = dstc.prune_module(model, layers)
        before = accuracy(model, *validation)
        train(model, *training, FINE_TUNING_EPOCHS)
        for layer in masks:
            prune.remove(model.get_submodule(layer), "weight")
        print(f"{name}: {before:.2%}, fine-tuned {accuracy(model, *validation):.2%}", flush=True)
        export(model, folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
