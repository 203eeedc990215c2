"""The heavy libraries that only some inputs need."""

from importlib.util import find_spec

from dstc_model.errors import ToolError


def require(library: str, purpose: str, package: str | None = None) -> None:
    """`package` is the name by which pip knows it, if that is another."""
    if find_spec(library) is None:
        package = package or library
        raise ToolError(f"{purpose} needs the {package} package; run `pip install {package}`")
