"""Measures the test accuracy that a timed search gains over the defaults, beside fastText's autotune with that time.

Results are kept in the work folder, so repeating the command resumes it. Delete the folder to measure afresh.
"""

import os
import shutil
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from measuring import Bench, print_tables
from sets import files, trained
from turns import take_turns

SETS = ["trec6", "sst5", "germeval18_de"]


def ours(bench: Bench, name: str, minutes: float, seed: int) -> dict:
    training, test = files(bench, name)
    key = f"{name.replace('/', '-')}.tuned.{minutes:g}.{seed}"
    folder, model = bench.work / key, bench.work / f"{key}.keras"
    if not (bench.work / f"{key}.json").exists() and (folder / "search").exists():
        shutil.rmtree(folder)  # Resuming an interrupted search would give it extra time.
    costs = bench.command(key, "tune", training, "-o", folder, "--minutes", minutes, "--seed", seed)
    shutil.copyfile(folder / "best.keras", model)  # Scores are remembered by the model's name.
    default, tuned = bench.accuracy(trained(bench, name, seed)[0], test), bench.accuracy(model, test)
    return {
        "Default": default,
        "Search": tuned,
        "Gain": tuned - default,
        "Trials": len(pd.read_csv(folder / "trials.csv")),
        "`tune`, s": costs["seconds"],
        "Memory, GB": costs["gigabytes"],
    }


def fasttext(bench: Bench, name: str, minutes: float, threads: int) -> dict:
    limits = "--seconds", max(round(60 * minutes), 1), "--threads", threads
    sides = {"autotune": bench.peer_command("fasttext_autotune", *files(bench, name), *limits)}
    key = f"{name.replace('/', '-')}.autotune.{minutes:g}.{threads}"
    found = bench.remember(key, lambda: take_turns(sides, turns=0)["autotune"])
    return {"fastText autotune": found["accuracy"], "fastText, s": found["training_seconds"]}


def gain(bench: Bench, options: Namespace) -> list[dict]:
    """With `--at-once 2`, both searches run together, fastText on half the cores."""
    threads, results = max(os.process_cpu_count() // options.at_once, 1), {}
    for name in options.sets:
        with ThreadPoolExecutor(options.at_once) as pool:
            our_job = pool.submit(ours, bench, name, options.minutes, options.seed)
            their_job = pool.submit(fasttext, bench, name, options.minutes, threads)
        results[name] = our_job.result() | their_job.result()
    table = pd.DataFrame(results).T
    table.loc["Mean"] = table.mean()
    return table.round(2).reset_index(names="Data").to_dict("records")


if __name__ == "__main__":
    print_tables(__doc__, [gain], sets=SETS, minutes=10.0, seed=0, at_once=1)
