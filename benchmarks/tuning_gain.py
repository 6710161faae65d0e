"""Measures the test accuracy that a timed search gains over the defaults, beside fastText's autotune with that time.

Results are kept in the work folder, so repeating the command resumes it. Delete the folder to measure afresh.
"""

import argparse
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from measuring import HERE, Bench, print_table
from run import files, trained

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
    # As in peers.py: fastText leaves part of its table uninitialised, and memory fresh from mmap is zero.
    python = "env", "MALLOC_MMAP_THRESHOLD_=1048576", bench.peers_python
    arguments = *files(bench, name), bench.yardsticks / "peers.py", max(round(60 * minutes), 1), threads
    key = f"{name.replace('/', '-')}.autotune.{minutes:g}.{threads}"
    found = bench.measure(key, *python, HERE / "fasttext_autotune.py", *arguments)
    return {"fastText autotune": found["accuracy"], "fastText, s": found["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A folder of NAME/train.csv.gz and NAME/test.csv.gz.")
    parser.add_argument("yardsticks", type=Path, help="The folder of peers.py.")
    parser.add_argument("--peers-python", type=Path, required=True, help="A Python that can run peers.py.")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side-by-side", action="store_true", help="Run both at once, fastText on half the cores.")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    args = parser.parse_args()

    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.data, args.yardsticks, args.peers_python, args.work)
    at_once, results = 1 + args.side_by_side, {}
    threads = max(len(os.sched_getaffinity(0)) // at_once, 1)
    for name in args.sets:
        with ThreadPoolExecutor(at_once) as pool:
            our_job = pool.submit(ours, bench, name, args.minutes, args.seed)
            their_job = pool.submit(fasttext, bench, name, args.minutes, threads)
        results[name] = our_job.result() | their_job.result()
    table = pd.DataFrame(results).T
    table.loc["Mean"] = table.mean()
    print_table(f"{args.minutes:g} minutes of search", table.round(2).reset_index(names="Data").to_dict("records"))


if __name__ == "__main__":
    main()
