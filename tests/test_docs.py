"""Runs the examples in docstrings and in the manual, and keeps the generated reference current."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import keras_mvn
from keras_mvn import TextClassifier
from tests.conftest import EXAMPLES

ROOT = Path(__file__).parents[1]
MODULES = [module.name for module in pkgutil.walk_packages(keras_mvn.__path__, "keras_mvn.")]
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if PYTHON_BLOCK.search(page.read_text())
]


def test_docstring_examples():
    modules = [importlib.import_module(name) for name in MODULES if not name.endswith("__main__")]
    results = [doctest.testmod(module, extraglobs={"tf": tf, "keras": keras}) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples(page, model_file, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    (tmp_path / "tickets.keras").write_bytes(model_file.read_bytes())
    monkeypatch.chdir(tmp_path)
    fit = TextClassifier.fit
    # Quickly, and without the model hub.
    monkeypatch.setattr(
        TextClassifier, "fit", lambda self, *a, **k: fit(self.set_params(vectors="none", epochs=1), *a, **k)
    )
    names = {}
    for block in PYTHON_BLOCK.findall(page.read_text()):
        exec(block, names)
    assert names.keys() - {"__builtins__"}


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == generated, "Run docs/make_reference.py."
