"""Make the files of examples/layers again from the model hub, with `dstc.record_layers`.

python examples/remake_layers.py build/layers
"""

import argparse
from pathlib import Path

import resnet18
from transformers import AutoTokenizer, T5EncoderModel

import dstc

RESNET_LAYERS = {
    "resnet18_layer1_0_conv2": ("layer1.0.conv2", 0.6),
    "resnet18_layer2_0_conv1": ("layer2.0.conv1", 0.7),
    "resnet18_layer2_1_conv2": ("layer2.1.conv2", 0.75),
    "resnet18_layer3_0_downsample": ("layer3.0.downsample.0", 0.7),
    "resnet18_layer3_1_conv2": ("layer3.1.conv2", 0.85),
    "resnet18_layer4_0_conv1": ("layer4.0.conv1", 0.85),
    "resnet18_layer4_1_conv2": ("layer4.1.conv2", 0.9),
}
T5_LAYERS = {"t5small_enc0_wo": ("encoder.block.0.layer.1.DenseReluDense.wo", 0.5)}
TEXT = """
Most of the numbers in a trained network can be zero. Pruning removes the small weights, and the
rectifier after each layer removes the negative activations. A product with a zero changes nothing,
yet an ordinary processor computes it all the same. Skipping such work sounds easy, but the zeros
fall in no regular pattern, and those of the activations differ with every input. The hardware must
find the values that remain, pair them up, and add each product to the right sum, all without
leaving its multipliers idle. Whether this repays the extra area depends on how sparse the two
operands are, and on how evenly the work spreads over the lanes of the array.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the eight example layers.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    t5 = "google-t5/t5-small"
    tokenize = AutoTokenizer.from_pretrained(t5)
    tokens = tokenize(TEXT, max_length=128, truncation=True, return_tensors="pt")
    for model, given, layers in (
        (resnet18.pretrained(), resnet18.photograph(), RESNET_LAYERS),
        (T5EncoderModel.from_pretrained(t5), tokens, T5_LAYERS),
    ):
        for name, (module, sparsity) in layers.items():
            [recorded] = dstc.record_layers(model, given, folder, only=[module], prune=sparsity)
            print(recorded.replace(folder / f"{name}.npz"))


if __name__ == "__main__":
    main()
