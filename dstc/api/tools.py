"""`dstc tools`."""

from dstc_synth import tools as eda

from .options import TOOLS, documented


@documented(TOOLS)
def tools(install: bool = False) -> dict[str, dict[str, str]]:
    """Each EDA tool's `path` and `version`, or its `problem`."""
    if install:
        eda.install()
    problems = eda.missing()
    return {
        name: {"problem": problems[name]}
        if name in problems
        else {"version": eda.find(name).version, "path": str(eda.find(name).path)}
        for name in eda.REQUIREMENTS
    }
