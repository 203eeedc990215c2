"""Export a pretrained ResNet-18 to ONNX, with two photographs as its inputs.

python examples/resnet18.py build/resnet18
dstc run build/resnet18/model.onnx --input build/resnet18/chelsea.npy
"""

import argparse
import warnings
from collections import OrderedDict
from pathlib import Path

import numpy as np
import skimage
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


def pretrained() -> nn.Module:
    """timm's weights, in a network written out here so that torchvision is not needed."""
    stages = {
        f"layer{number}": nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
        for number, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1)
    }
    model = nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False),
            bn1=nn.BatchNorm2d(64),
            relu=nn.ReLU(),
            maxpool=nn.MaxPool2d(3, stride=2, padding=1),
            **stages,
            pool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            fc=nn.Linear(512, 1000),
        )
    )
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.eval()


def photograph(name: str = "chelsea") -> Tensor:
    """One of scikit-image's, as timm prepares it: scaled to 235 rows, cropped and normalised."""
    picture = Image.fromarray(getattr(skimage.data, name)())
    width = 235 * picture.width // picture.height
    scaled, left = picture.resize((width, 235), Image.Resampling.BICUBIC), (width - 224) // 2
    square = np.asarray(scaled)[5:229, left : left + 224] / 255
    normalised = (square - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(normalised.transpose(2, 0, 1)[None], dtype=torch.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write model.onnx, chelsea.npy and coffee.npy.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    model = pretrained()
    for name in "chelsea", "coffee":
        np.save(folder / f"{name}.npy", (image := photograph(name)).numpy())
        print(f"PyTorch's top class for {name}:", int(model(image).argmax()))
    # The older exporter needs no further package, and names each node after its module.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(model, (image,), folder / "model.onnx", dynamo=False)


if __name__ == "__main__":
    main()
