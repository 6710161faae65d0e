"""Runs one search as a chief and several workers on this machine, in Keras Tuner's distributed mode.

    python tuning/launch.py --workers 2 tickets.csv -o search --trials 20

All other arguments go to `keras-mvn tune`. Repeating the command resumes the search.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--workers", type=int, default=2, help="Processes that run trials, beside the chief.")
    parser.add_argument("--gpus", help="Numbers such as 0,1, which are dealt out to the processes in turn.")
    args, arguments = parser.parse_known_args()
    if args.workers < 1:
        parser.error("--workers must be at least 1.")
    if "-" in arguments:
        parser.error("Several processes cannot share standard input. Name a file.")

    shared = {
        "KERASTUNER_ORACLE_IP": LOOPBACK,
        "KERASTUNER_ORACLE_PORT": str(free_port()),
        "no_grpc_proxy": LOOPBACK,
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # The chief shares a worker's GPU.
    }
    names = ["chief", *(f"worker{number}" for number in range(args.workers))]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    processes: list[subprocess.Popen] = []
    try:
        for place, name in enumerate(names):
            own = {"KERASTUNER_TUNER_ID": name}
            if gpus := args.gpus and args.gpus.split(","):
                own["CUDA_VISIBLE_DEVICES"] = gpus[place % len(gpus)]
            # Several progress bars would overwrite each other.
            command = [sys.executable, "-m", "keras_mvn", "tune", "--set", "progress=false", *arguments]
            output = None if name == "chief" else subprocess.DEVNULL
            processes.append(subprocess.Popen(command, env=os.environ | shared | own, stdout=output))
        # The chief would wait for ever for the trial of a worker that died.
        while processes[0].poll() is None and not any(process.poll() for process in processes):
            time.sleep(0.2)
        return 0 if processes[0].poll() == 0 else 1
    finally:
        for process in processes:
            process.kill()
            process.wait()


if __name__ == "__main__":
    sys.exit(main())
