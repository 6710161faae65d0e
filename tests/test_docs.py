"""Runs the examples in docstrings and in the manual, and keeps the generated reference current."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_mvn
from keras_mvn import TextClassifier
from keras_mvn.text import vectors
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
    """Where Keras sees a GPU it turns XLA on, so the examples run as if it saw one."""
    (tmp_path / "examples").symlink_to(EXAMPLES)
    (tmp_path / "tickets.keras").write_bytes(model_file.read_bytes())
    monkeypatch.chdir(tmp_path)
    fit, devices = TextClassifier.fit, tf.config.list_physical_devices
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(
        tf.config, "list_physical_devices", lambda kind=None: devices(kind) if kind else [*devices(), gpu]
    )
    # Quickly, and without the model hub.
    quick = {"vectors": "none", "effort": "fast", "epochs": 1, "refit": False}
    monkeypatch.setattr(TextClassifier, "fit", lambda self, *a, **k: fit(self.set_params(**quick), *a, **k))
    monkeypatch.setattr(vectors, "locate", lambda source: tmp_path / "vectors.txt")
    (tmp_path / "vectors.txt").write_text("late 1 0\nbill 0 1\nlost 1 1\n")
    names = {}
    for block in PYTHON_BLOCK.findall(page.read_text()):
        exec(block, names)
    for written in re.findall(r'(?:save|save_html|write_suspects)\("([^"]+)"\)', page.read_text()):
        assert (tmp_path / written).stat().st_size > 0
    for made in names.values():
        if isinstance(made, TextClassifier) and not made.report_.multi_label:
            assert made.predict(["You charged me twice"])[0] in made.classes_
        if isinstance(made, keras.Model):
            assert all(np.isfinite(weight).all() for weight in made.get_weights())


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == generated, "Run docs/make_reference.py."
