"""The heavy libraries that only some inputs need."""

from importlib.util import find_spec

from dstc_model.errors import ToolError


def require(library: str, purpose: str) -> None:
    if find_spec(library) is None:
        raise ToolError(f"{purpose} needs the {library} package; run `pip install {library}`")
