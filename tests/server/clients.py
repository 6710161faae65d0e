"""Starting `keras-mvn serve` on loopback, and talking to it or to TF Serving."""

import json
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any, NamedTuple

MODEL = "/v1/models/classifier"


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Client(NamedTuple):
    address: str

    def send(self, path, body=None, headers=None):
        """A GET without a body, and otherwise a POST. A dictionary is sent as JSON, and a JSON reply is parsed."""
        with closing(HTTPConnection(self.address, timeout=30)) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers or {})
            response = connection.getresponse()
            is_json = response.headers["Content-Type"] == "application/json"
            return Reply(response.status, (json.loads if is_json else bytes.decode)(response.read()), response.headers)

    def ask(self, method="predict", **body):
        reply = self.send(f"{MODEL}:{method}", body)
        assert reply.status == 200, reply.body
        return reply.body


@contextmanager
def serve_command(model_file, *options, python_options=("-m", "keras_mvn")):
    """Yields a client of the command, and its process."""
    command = [sys.executable, *python_options, "serve", model_file, "--name", "classifier", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (address := re.search(r"http://(127\.0\.0\.1:\d+)/\S+:predict", log)):
                line = process.stderr.readline()
                assert line, log
                log += line
            yield Client(address[1]), process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
