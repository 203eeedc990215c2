"""The versions that a result came from."""

from importlib.metadata import version
from platform import python_version

from dstc_synth import tools


def run_versions(backend: str) -> list[str]:
    return versions("verilator") if backend == "rtl" else versions()


def versions(*programs: str) -> list[str]:
    return [
        *(f"{package} {version(package)}" for package in ("dstc", "amaranth", "numpy")),
        f"python {python_version()}",
        *(f"{name} {tools.find(name).version}" for name in programs),
    ]
