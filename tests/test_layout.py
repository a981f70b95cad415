"""The tree stays one that a newcomer can read the design from. `make lint` checks the imports."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "nbmilter"


def nodes(*folders):
    for folder in folders:
        for path in (ROOT / folder).rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_text()))


def test_no_folder_is_crowded():
    modules = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert len(list(PACKAGE.glob("[a-z]*.py"))) <= 4
    assert [folder.name for folder, count in modules.items() if count > 14] == ["cli"]


def test_no_two_classes_share_a_name():
    everything = nodes("nbmilter", "tests", "benchmarks")
    names = Counter(node.name for node in everything if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_tests_do_not_import_benchmarks():
    modules = [node.module or "" for node in nodes("tests") if isinstance(node, ast.ImportFrom)]
    assert [module for module in modules if module.startswith("benchmarks")] == []


def test_the_architecture_page_names_every_package_and_only_files_that_exist():
    named = (ROOT / "docs/architecture.md").read_text().split("`")[1::2]
    folders = {f"{path.parent.relative_to(PACKAGE)}/" for path in PACKAGE.glob("*/**/__init__.py")}
    assert folders - set(named) == set()
    assert [name for name in named if name.endswith((".py", "/")) and not (PACKAGE / name).exists()] == []
