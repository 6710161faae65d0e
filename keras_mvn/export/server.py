"""The commands that start the stock server on an export, and query it."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

SERVER_IMAGE = "tensorflow/serving:2.20.0"
# The graph runs groups of texts side by side, so more threads within an op only compete with them.
SERVER_FLAGS = ("--tensorflow_intra_op_parallelism=1",)


def paste_commands(directory: str | Path) -> tuple[str, str]:
    """Returns the `docker run` and `curl` lines for `directory`, a folder of versions, quoted for a POSIX shell."""
    directory = Path(directory).resolve()
    # The name goes into a URL, and unquoted into the image's start-up script.
    name = "_".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9_-]*", directory.name)) or "model"
    mount = io.StringIO()  # Docker reads this option as a CSV row.
    csv.writer(mount).writerow(["type=bind", f"source={directory}", f"target=/models/{name}", "readonly"])
    ports = ["-p", "127.0.0.1:8500:8500", "-p", "127.0.0.1:8501:8501"]
    model = ["--mount", mount.getvalue().rstrip(), "-e", f"MODEL_NAME={name}"]
    request = json.dumps({"instances": ["My order has not arrived."]})
    # Without --init, the image's start-up shell is process 1, and ignores Ctrl-C and SIGTERM.
    return (
        shlex.join(["docker", "run", "--rm", "--init", *ports, *model, SERVER_IMAGE, *SERVER_FLAGS]),
        shlex.join(["curl", "-d", request, f"http://127.0.0.1:8501/v1/models/{name}:predict"]),
    )
