"""The commands behind the manual's figures."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = sorted((ROOT / "examples" / "layers").glob("*.npz"))
DEMO_LAYER = ROOT / "examples" / "layers" / "resnet18_layer2_1_conv2.npz"
