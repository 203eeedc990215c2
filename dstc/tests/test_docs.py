"""The README's commands and snippets run, and the manual holds together."""

import ast
import pkgutil
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.parametrize("page", [README, ROOT / "docs" / "formats.md"], ids=lambda page: page.name)
def test_python_snippets_run(page, checkout):
    assert blocks(page, "python")
    for snippet in blocks(page, "python"):
        exec(snippet, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    assert page == README or f"docs/{page.name}" in README.read_text()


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
