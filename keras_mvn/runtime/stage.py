"""One stage of a model: a tokeniser, and the ONNX graphs that read its ids."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from .batching import STATIC_GROUPS, TRANSFORMER_GROUPS, available_cores, map_on_cores, padded_groups
from .tokenizer import PortableTokenizer

# Unless told otherwise before it loads, onnxruntime keeps a device id and sends usage reports to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # noqa: E402

# A thread tokenises and scores a task's texts. A larger task has less padding, and a very small one is not worth it.
LEAST_TASK_CHARACTERS, MOST_TASK_CHARACTERS = 20_000, 2_000_000
# The n-gram branch reads a score for each token and class, so a model with many classes takes smaller groups.
MOST_GROUP_SCORES = 2_000_000

Arrays = dict[str, np.ndarray]


def open_session(graph: bytes, weight_files: Mapping[str, Any] | None = None) -> onnxruntime.InferenceSession:
    """A session that runs on the calling thread, so that threads share the cores and a forked child can use it.

    Args:
        graph: A serialised ONNX model.
        weight_files: The contents of the files in which the graph keeps its external data.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would keep a plan for every shape of input.
    if not _has_vnni():  # Then int8 products on x86 can overflow. The remedy costs two fifths of the speed.
        options.add_session_config_entry("session.x64quantprecision", "1")
    if weight_files:
        contents = list(weight_files.values())
        options.add_external_initializers_from_files_in_memory(list(weight_files), contents, list(map(len, contents)))
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@cache
def _has_vnni() -> bool:
    """Whether the processor is known to have the x86 instructions that sum int8 products in 32 bits."""
    try:
        return re.search(r"\bavx(512)?_vnni\b", Path("/proc/cpuinfo").read_text()) is not None
    except OSError:
        return False


class Stage:
    """Maps texts to the outputs of the stage's graphs.

    Args:
        entry: The stage's part of the manifest.
        files: The contents of the files that `entry` names.
        num_classes: The number of the model's labels.
    """

    def __init__(self, entry: dict[str, Any], files: Mapping[str, Any], num_classes: int) -> None:
        self._graphs, self._files = entry["graphs"], files
        self.tokenizer = PortableTokenizer(json.loads(bytes(files[entry["tokenizer"]])))
        self.has_transformer = "transformer" in self._graphs
        size = TRANSFORMER_GROUPS if self.has_transformer else STATIC_GROUPS
        self._group_size = size._replace(tokens=min(size.tokens, MOST_GROUP_SCORES // num_classes))
        self._scores, self._transformer, self._ngram_rows = map(self._session, ("scores", "transformer", "ngram_rows"))

    def _session(self, role: str) -> Any:
        if role not in self._graphs:
            return None
        graph = self._graphs[role]
        return open_session(bytes(self._files[graph["file"]]), {name: self._files[name] for name in graph["weights"]})

    @cached_property
    def _attention(self) -> Any:
        return self._session("attention")

    def run(self, texts: Sequence[str], names: list[str], **inputs: np.ndarray) -> Arrays:
        """The outputs called `names`, and `cut`, with a row for each text. `inputs` have a row for each text too."""
        if len(texts) == 1:  # A server's usual request needs no grouping.
            ids, _, cut = self.tokenizer.encode(texts)
            return {**self._score(ids[None] if len(ids) else np.zeros((1, 1), np.int32), names, inputs), "cut": cut}
        if not len(texts):
            return {name: values[:0] for name, values in self.run([""], names).items()}
        if self.has_transformer:  # Tokenising costs little beside the graph, so the groups are the tasks.
            return self._run_groups(texts, names, inputs, map_on_cores)
        characters, cores = sum(map(len, texts)), available_cores()
        tasks = min(characters // LEAST_TASK_CHARACTERS + 1, cores * (characters // (cores * MOST_TASK_CHARACTERS) + 1))
        size = math.ceil(len(texts) / tasks)

        def run_task(start: int) -> Arrays:
            part = slice(start, start + size)
            return self._run_groups(texts[part], names, {name: rows[part] for name, rows in inputs.items()}, map)

        with _without_tokenizer_threads() if tasks > 1 else nullcontext():
            parts = map_on_cores(run_task, range(0, len(texts), size))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _run_groups(self, texts: Sequence[str], names: list[str], inputs: Arrays, apply: Any) -> Arrays:
        def score(group: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, Arrays]:
            rows, ids = group
            return rows, self._score(ids, names, {name: values[rows] for name, values in inputs.items()})

        tokens = self.tokenizer.encode(texts)
        outputs = {"cut": tokens.cut}
        for rows, results in apply(score, list(padded_groups(tokens.ids, tokens.lengths, self._group_size))):
            for name, values in results.items():
                if name not in outputs:
                    outputs[name] = np.empty((len(texts), *values.shape[1:]), values.dtype)
                outputs[name][rows] = values
        return outputs

    def _score(self, ids: np.ndarray, names: list[str], inputs: Arrays) -> Arrays:
        inputs = {**inputs, **self._features(ids)}
        if self._ngram_rows is not None:
            inputs["ngram_rows"] = _without_repeats(self._ngram_rows.run(None, {"ids": ids})[0])
        return dict(zip(names, self._scores.run(names, inputs), strict=True))

    def _features(self, ids: np.ndarray) -> Arrays:
        if self._transformer is None:
            return {"ids": ids}
        return {"ids": ids, "rows": self._transformer.run(None, {"ids": ids})[0]}

    def token_attention(self, texts: Sequence[str]) -> list[Arrays]:
        """For each text and each kind of attention, the `(views or labels, tokens)` weights."""
        results: list[Arrays] = [{} for _ in texts]
        if self._attention is not None:
            kinds, tokens = [output.name for output in self._attention.get_outputs()], self.tokenizer.encode(texts)
            for rows, ids in padded_groups(tokens.ids, tokens.lengths, self._group_size):
                for kind, weights in zip(kinds, self._attention.run(kinds, self._features(ids)), strict=True):
                    for row, own in zip(rows, weights, strict=True):
                        results[row][kind] = own[:, : tokens.lengths[row]]
        return results


@contextmanager
def _without_tokenizer_threads() -> Iterator[None]:
    """Tasks already fill the cores, and the library's own threads would only compete with them."""
    threads = tokenizers.get_max_threads()
    tokenizers.set_max_threads(1)
    try:
        yield
    finally:
        if threads > 1:  # Otherwise it was off, or an overlapping call turned it off and will restore it.
            tokenizers.set_max_threads(threads)


def _without_repeats(rows: np.ndarray) -> np.ndarray:
    """Each text's distinct table rows, padded with row 0. NumPy sorts many times faster than onnxruntime."""
    rows.sort(axis=1)
    rows[:, 1:] *= rows[:, 1:] != rows[:, :-1]
    rows.sort(axis=1)
    return np.ascontiguousarray(rows[:, rows.any(axis=0).argmax() :])
