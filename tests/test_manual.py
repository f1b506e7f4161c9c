"""The examples in the README, the manual and the docstrings all run."""

import doctest
import importlib
import pkgutil
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import kernfit

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MODULES = [module.name for module in pkgutil.walk_packages(kernfit.__path__, "kernfit.")]


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder and a matplotlib backend that examples can use without showing anything."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(read(page))], ids=lambda page: page.name
)
def test_the_blocks_of_a_page_run_in_order(page, scratch):
    text, namespace = read(page), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # The padding makes a traceback's line numbers those of the page.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + textwrap.dedent(block[1]), page, "exec"), namespace)


def test_docstring_examples_print_what_they_show(scratch):
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_readme_links_to_every_page_and_to_no_missing_file():
    targets = {TOP / link for link in re.findall(r"\]\(([^)#:]+)[)#]", read(TOP / "README.md"))}
    assert [target for target in targets if not target.exists()] == []
    assert set(PAGES) - targets == {TOP / "README.md", TOP / "docs" / "index.md"}


def test_the_api_page_has_every_public_name():
    documented = set(re.findall(r"^::: \S*?(\w+)$", read(TOP / "docs" / "api.md"), re.MULTILINE))
    assert set(kernfit.__all__) - documented == {"__version__"}
