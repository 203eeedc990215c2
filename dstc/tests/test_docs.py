"""The commands and snippets of the README and the tutorial run, and the manual holds together."""

import ast
import json
import pkgutil
import re
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
COMMANDS = [
    "gemm",
    "conv",
    "run",
    "compile",
    "prune",
    "verilog",
    "area",
    "legal",
    "tune",
    "compare",
    "sweep",
    "verify",
    "tools",
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def shell_lines(start):
    lines = [
        shlex.split(line, comments=True) for b in blocks(README, "sh") for line in b.splitlines()
    ]
    return [line for line in lines if line[0] == start]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", shell_lines("dstc"), ids=" ".join)
def test_the_readmes_commands_run(command, cli, checkout):
    outcome = cli(*command[1:])
    assert outcome.status == 0 and outcome.out


def test_the_readme_has_no_command_that_goes_untested():
    known = [line for start in ("dstc", "make", "source") for line in shell_lines(start)]
    assert len(known) == sum(len(block.splitlines()) for block in blocks(README, "sh"))
    for _, script in shell_lines("source"):
        assert (ROOT / script).is_file()
    for line in shell_lines("make"):
        subprocess.run([*line, "--dry-run"], cwd=ROOT, check=True, capture_output=True)


def test_the_demo_prints_what_the_readme_shows(cli, checkout):
    recipe = subprocess.check_output(["make", "-sn", "demo"], cwd=ROOT, text=True).splitlines()[-1]
    assert cli(*shlex.split(recipe)[1:]).out == blocks(README, "text")[0]


@pytest.mark.parametrize("page", [README, DOCS / "formats.md"], ids=lambda page: page.name)
def test_python_snippets_run(page, checkout):
    assert blocks(page, "python")
    for snippet in blocks(page, "python"):
        exec(snippet, {})


def test_the_tutorial_does_what_it_says(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model,) = blocks(DOCS / "tutorial.md", "python")
    exec(model, {})
    results = defaultdict(list)
    for line in "".join(blocks(DOCS / "tutorial.md", "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "dstc":
            outcome = cli(*arguments, "--json")
            assert outcome.status == 0, outcome.err
            results[arguments[0]].append(json.loads(outcome.out))
        else:
            subprocess.run(line, shell=True, check=True)

    plain, pruned, compiled = results["run"]
    before, after = (
        next(layer for layer in run["layers"] if layer["name"] == "conv2")
        for run in (plain, pruned)
    )
    assert 0.4 < before["densities"][0] < 0.6 and before["cycles"] > plain["cycles"] / 2
    assert after["densities"][1] == 0.25 and after["cycles"] < before["cycles"] / 2
    assert compiled["verified"] and results["area"][0]["gate_equivalents"] > 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples" / "README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    paths = (page.relative_to(ROOT).as_posix() for page in PAGES if page != README)
    assert [path for path in paths if f"({path})" not in README.read_text()] == []


def test_the_readmes_tables_quote_the_evidence():
    def figures(text):
        return set(re.findall(r"(?<=[ *])\d+[.,][\d,]+[x%]?(?=\** +\|)", text))

    evidence = "".join(page.read_text() for page in (DOCS / "evidence").glob("*.md"))
    quoted = figures(README.read_text())
    assert quoted and not quoted - figures(evidence)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, cli, capsys):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    assert f"example:\n  dstc {command}" in capsys.readouterr().out


def test_the_examples_import_only_what_exists():
    """Some need tools that the tests lack, and so run only from their own `make` targets."""
    names = {
        f"{node.module}.{each.name}"
        for file in (ROOT / "examples").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dstc")
        for each in node.names
    }
    assert names and all(pkgutil.resolve_name(name) is not None for name in names)
