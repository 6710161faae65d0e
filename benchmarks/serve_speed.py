"""Starts `keras-mvn serve` on loopback, and has many clients send it texts for a fixed time. Prints one JSON line.

Each client keeps one connection, and sends its next request when it has read a reply. The clients run in this
process, so they share the machine's cores with the server. Memory is read from the server's metrics, which needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import uvloop

HOST = "127.0.0.1"
MEMORY_SAMPLES = 6
MAX_REQUESTS = 10_000_000  # For each client.


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    errors: int = 0

    def summary(self, duration: float) -> dict:
        median, slow = 1000 * np.percentile(self.seconds or [np.nan], [50, 99])
        rate = round(len(self.seconds) / duration)
        return {"per_second": rate, "errors": self.errors, "median_ms": round(median, 2), "p99_ms": round(slow, 2)}


def http_request(method: str, path: str, body: bytes = b"") -> bytes:
    return f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def predict_requests(texts: list[str], signature: str, size: int) -> list[bytes]:
    bodies = ({"signature_name": signature, "instances": texts[i : i + size]} for i in range(0, len(texts), size))
    return [http_request("POST", "/v1/models/benchmark:predict", json.dumps(body).encode()) for body in bodies]


async def exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes) -> tuple[bool, bytes]:
    """Whether the status was 200, and the reply's body."""
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    return head.startswith(b"HTTP/1.1 200"), await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1]))


async def client(port: int, requests: list[bytes], first: int, deadline: float, tally: Tally) -> None:
    reader, writer = await asyncio.open_connection(HOST, port)
    for request in itertools.islice(itertools.cycle(requests), first, MAX_REQUESTS):
        if (started := time.perf_counter()) > deadline:
            break
        ok, body = await exchange(reader, writer, request)
        if ok and body.startswith(b'{"predictions"'):
            tally.seconds.append(time.perf_counter() - started)
        else:
            tally.errors += 1
    writer.close()


async def watch_server(port: int, seconds: float) -> dict:
    """The server's memory at even intervals, and the processor time that it used."""
    reader, writer = await asyncio.open_connection(HOST, port)

    async def metric(name: bytes) -> float:
        _, page = await exchange(reader, writer, http_request("GET", "/metrics"))
        return float(re.search(rb"^%b (\S+)" % name, page, re.MULTILINE)[1])

    memory, before = [], await metric(b"process_cpu_seconds_total")
    for _ in range(MEMORY_SAMPLES):
        await asyncio.sleep(seconds / MEMORY_SAMPLES)
        memory.append(round(await metric(b"process_resident_memory_bytes") / 2**20))
    used = await metric(b"process_cpu_seconds_total") - before
    writer.close()
    return {"memory_mb": memory, "cpu_seconds": round(used, 2)}


async def measure(port: int, texts: list[str], args: argparse.Namespace) -> dict:
    kinds = {"serving_default": args.clients, "explain": args.explainers}
    requests = {kind: predict_requests(texts, kind, args.texts) for kind, clients in kinds.items() if clients}
    tallies = {kind: Tally() for kind in requests}
    started = time.perf_counter()
    clients = [
        client(port, requests[kind], index * len(requests[kind]) // kinds[kind], started + args.seconds, tally)
        for kind, tally in tallies.items()
        for index in range(kinds[kind])
    ]
    server, *_ = await asyncio.wait_for(asyncio.gather(watch_server(port, args.seconds), *clients), args.seconds + 60)
    duration = time.perf_counter() - started
    return {**{kind: tally.summary(duration) for kind, tally in tallies.items()}, **server}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="A CSV file with a `text` column.")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--explainers", type=int, default=0, help="Further clients, which ask for explanations.")
    parser.add_argument("--texts", type=int, default=1, help="Texts in each request.")
    parser.add_argument("--effort")
    args = parser.parse_args()
    texts = pd.read_csv(args.data, dtype=str, keep_default_na=False).text.sample(frac=1, random_state=0).tolist()

    command = [sys.executable, "-m", "keras_mvn", "serve", args.model, "--name", "benchmark", "--port", "0"]
    command += ["--effort", args.effort] if args.effort else []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                print(line, end="", file=sys.stderr)
                if address := re.search(rf"//{HOST}:(\d+)/", line):
                    print(json.dumps(uvloop.run(measure(int(address[1]), texts, args))))
                    break
        finally:
            server.terminate()
            server.communicate()
    sys.exit(server.returncode)


if __name__ == "__main__":
    main()
