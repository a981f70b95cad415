"""The manual matches the code."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from nbmilter.cli import reference
from nbmilter.config import load

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_references_are_current():
    for name, text in reference.pages().items():
        assert (ROOT / "docs" / name).read_text() == text, "Run `make docs`."


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_example_settings_are_valid(page, tmp_path):
    for block in blocks(page, "yaml"):
        if not block.startswith("scrape_configs"):  # Prometheus's own
            (tmp_path / "config.yaml").write_text(block)
            assert load(tmp_path / "config.yaml")


def test_the_library_example_runs(tmp_path):
    (example,) = blocks(ROOT / "docs" / "library.md", "python")
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("unsure "), done.stderr
