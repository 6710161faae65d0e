"""Runs a `keras-mvn` command, then prints as JSON the seconds that it spent in each call of the Python API."""

import functools
import json
import time
from collections import Counter

from keras_mvn.cli import console, main, making

METHODS = "fit", "fit_more", "save", "load", "predict_file", "evaluate", "explain", "export"
seconds = Counter()


def time_calls(owner, name):
    function = getattr(owner, name)

    @functools.wraps(function)
    def timed(*arguments, **options):
        started = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            seconds[name] += time.perf_counter() - started

    setattr(owner, name, staticmethod(timed) if name == "load" else timed)


if __name__ == "__main__":
    for method in METHODS:
        time_calls(console.classifier_class(), method)
    for module, name in ((making.auditing, "audit"), (making.distillation, "distill"), (making, "run_search")):
        time_calls(module, name)
    try:
        main()
    finally:
        print("\n" + json.dumps({"calls": seconds}))
