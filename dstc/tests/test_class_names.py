"""No two classes in the source share a name, so that a search for one finds one thing."""

import ast
from collections import defaultdict

from dstc_synth.tools.cache import source_files

PACKAGES = "dstc", "dstc_model", "dstc_hw", "dstc_synth", "dstc_verif"


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in (path for package in PACKAGES for path in source_files(package)):
        if path.suffix == ".py":
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ClassDef):
                    homes[node.name].append("/".join(path.parts[-3:]))
    assert {"Config", "Accelerator", "Circuit", "Proof", "Study"} <= homes.keys()
    shared = [f"{name}: {', '.join(files)}" for name, files in homes.items() if len(files) > 1]
    assert not shared, "\n".join(shared)
