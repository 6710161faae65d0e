"""Runs the examples in docstrings and in the manual, checks its links and commands, and keeps the reference current."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import keras
import numpy as np
import pytest
import tensorflow as tf
import typer.main
from markdown_it import MarkdownIt  # Rich depends on it.

import keras_mvn
from keras_mvn import TextClassifier
from keras_mvn.cli import app
from keras_mvn.config import Settings
from keras_mvn.text import vectors
from tests.conftest import EXAMPLES

ROOT = Path(__file__).parents[1]
MODULES = [module.name for module in pkgutil.walk_packages(keras_mvn.__path__, "keras_mvn.")]
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if PYTHON_BLOCK.search(page.read_text())
]
MARKDOWN = sorted(page for folder in (".", "benchmarks", "docs", "examples") for page in (ROOT / folder).glob("*.md"))
COMMANDS = typer.main.get_command(app).commands


def tokens_of(page):
    """The page's Markdown tokens, each followed by those inside it."""
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    headings = (text.content for opening, text in pairwise(tokens_of(page)) if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for token in tokens_of(page):
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        target = page.parent / link.path if link.path else page
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors_of(target))):
            yield link.geturl()


def command_lines(page):
    """The words of each command in a shell block, and of inline code such as `train --from`, without `keras-mvn`."""
    for token in tokens_of(page):
        if token.type == "fence" and token.info == "sh":
            for line in re.findall(r"(?m)(?:^|&& )keras-mvn ((?:(?! &&).)*)", token.content.replace("\\\n", " ")):
                yield shlex.split(line, comments=True)
        elif token.type == "code_inline" and re.match(rf"keras-mvn \w|({'|'.join(COMMANDS)}) -", token.content):
            yield shlex.split(token.content.removeprefix("keras-mvn "))


def unknown_names(page):
    """The commands, options and `--set` keys that the page uses and the command line lacks."""
    for name, *words in command_lines(page):
        if name not in COMMANDS:
            yield name
            continue
        options = {option for known in COMMANDS[name].params for option in (*known.opts, *known.secondary_opts)}
        for before, word in pairwise([name, *words]):
            is_unknown_option = re.match(r"--?\w", word) and word.partition("=")[0] not in {*options, "--help"}
            if is_unknown_option or (before == "--set" and word.partition("=")[0] not in Settings.model_fields):
                yield f"{name} {word}"


@pytest.mark.parametrize("page", MARKDOWN, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve_and_commands_exist(page):
    assert list(broken_links(page)) == []
    assert list(unknown_names(page)) == []


def test_broken_links_and_unknown_names_are_found(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# A `good` heading!\n\n"
        "[a](#a-good-heading) [b](page.md#gone) ![c](gone.png) [d](https://example.org/#x) `serve --gone`\n\n"
        "```sh\n# gone\n"
        "keras-mvn train a.csv -o a.keras \\\n  --set gone=1 && keras-mvn explain a.keras --top-k 2  # --comment\n"
        "keras-mvn gone\n```\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "gone.png"]
    assert list(unknown_names(page)) == ["serve --gone", "train gone=1", "explain --top-k", "gone"]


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
        is_trained = isinstance(made, TextClassifier) and hasattr(made, "report_")  # Others only hold settings.
        if is_trained and not made.report_.multi_label:
            assert made.predict(["You charged me twice"])[0] in made.classes_
        if isinstance(made, keras.Model):
            assert all(np.isfinite(weight).all() for weight in made.get_weights())


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == generated, "Run docs/make_reference.py."
