"""Measures a model's export, and its int8 export, through the loaded SavedModel. Prints one JSON line."""

import argparse
import json
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
from labelled import read_labelled
from measuring import peak_bytes

from keras_mvn import TextClassifier

SHORT_TEXT = "My card has still not arrived."
HUGE_TEXT = "my card is late. " * 600_000


class Loaded:
    def __init__(self, export: Path) -> None:
        self.export, self.model = export, tf.saved_model.load(str(export))
        self.signature = self.model.signatures["serving_default"]
        self([SHORT_TEXT])

    def __call__(self, texts: list, output: str = "probabilities") -> np.ndarray:
        return self.signature(text=tf.constant(texts))[output].numpy()

    def total_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.export.rglob("*") if path.is_file())

    def weight_bytes(self, quantised: bool) -> int:
        return sum(weight.numpy().nbytes for weight in self.model.weights if weight.dtype.is_integer == quantised)


def peak_megabytes(served: Loaded, texts: list[str]) -> float:
    """How far one request raises the process's memory. Needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    served(texts)
    return (peak_bytes() - before) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--effort", default="fast", choices=["fast", "auto", "full"])
    args = parser.parse_args()
    classifier = TextClassifier.load(args.model).set_params(effort=args.effort)
    table = read_labelled(args.data, args.rows)
    texts, labels = table.text.tolist(), np.array([label.encode() for label in table.label], object)

    with tempfile.TemporaryDirectory() as directory:
        served, small = (Loaded(classifier.export(directory, int8=int8)) for int8 in (False, True))
        sizes = served.total_bytes(), small.total_bytes()
    # First, because memory that larger runs have freed would hide the growth.
    peaks = [peak_megabytes(served, [SHORT_TEXT] * 2000 + extra) for extra in ([], [HUGE_TEXT])]
    difference = np.abs(served(texts) - classifier.predict_proba(texts)).max()

    # In turns, so that a change in the machine's load meets all three.
    runs = (lambda: classifier.predict(texts), lambda: served(texts, "label"), lambda: small(texts, "label"))
    speeds = len(texts) / np.min([[timeit.timeit(run, number=1) for run in runs] for _ in range(7)], axis=0)
    single = 1000 * np.array(timeit.repeat(lambda: served([SHORT_TEXT], "label"), number=1, repeat=2000))

    requests = [texts[start : start + 5] for start in range(0, min(len(texts), 2000), 5)]
    with ThreadPoolExecutor(8) as callers:
        together = list(callers.map(served, requests))
    awkward = ["", b"\xff\xfe\xc3", "a\0b", HUGE_TEXT]
    accuracies = [float(np.mean(export(texts, "label") == labels)) for export in (served, small)]
    float_table_bytes = served.weight_bytes(quantised=False) - small.weight_bytes(quantised=False)
    results = {
        "predict_texts_per_second": speeds[0],
        "export_texts_per_second": speeds[1],
        "export_to_predict": speeds[1] / speeds[0],
        "largest_difference": float(difference),
        "one_text_median_ms": np.median(single),
        "one_text_p99_ms": np.percentile(single, 99),
        "eight_callers_agree": all(map(np.array_equal, together, map(served, requests), strict=True)),
        "awkward_texts_finite": bool(np.isfinite(served(awkward)).all()),
        "awkward_texts_ms": 1000 * timeit.timeit(lambda: served(awkward), number=1),
        "batch_peak_mb": peaks[0],
        "batch_with_10_mb_text_peak_mb": peaks[1],
        "export_mb": sizes[0] / 1e6,
        "accuracy": accuracies[0],
        "int8_texts_per_second": speeds[2],
        "int8_table_ratio": small.weight_bytes(quantised=True) / float_table_bytes,
        "int8_export_ratio": sizes[1] / sizes[0],
        "int8_accuracy_change_points": 100 * (accuracies[1] - accuracies[0]),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
