"""The manual's Python examples run, each page in one namespace, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import tvmdnn as dnn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLES[page]], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, cache_dir):
    monkeypatch.chdir(tmp_path)
    tune = dnn.tune
    monkeypatch.setattr(
        dnn, "tune", lambda descs, seconds, **options: tune(descs, min(seconds, 3), **options)
    )
    namespace = {}
    for example in EXAMPLES[page]:
        exec(compile(example, str(page), "exec"), namespace)
    assert "dnn" in namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
