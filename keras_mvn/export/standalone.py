"""Runs an export as a server does, in a session, with this package out of reach. A script, not a module to import.

Usage: standalone.py EXPORT REQUESTS ANSWERS. REQUESTS is a JSON file that maps signatures to lists of strings, and
ANSWERS gets their outputs. In both, a string's characters stand for bytes. EXPORT is read once standard input ends.
"""

import gc
import json
import sys
from pathlib import Path


def main(export: str, requests: str, answers: str) -> None:
    # The server has none of these. Keras would spend seconds loading the last three.
    sys.modules.update(dict.fromkeys(["keras_mvn", "matplotlib", "pandas", "sklearn"]))  # type: ignore[arg-type]
    gc.disable()  # This process is brief, and would spend seconds looking for garbage.
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  Registers the ops that the server links in.

    sys.stdin.read()
    outputs = {}
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], export).signature_def
        for name, strings in json.loads(Path(requests).read_bytes()).items():
            (source,) = signatures[name].inputs.values()
            fetches = {key: output.name for key, output in signatures[name].outputs.items()}
            values = session.run(fetches, {source.name: [string.encode("latin-1") for string in strings]})
            outputs[name] = {key: value.tolist() for key, value in values.items()}
    Path(answers).write_text(json.dumps(outputs, default=lambda value: value.decode("latin-1")))
    gc.freeze()  # Or it would look once more at exit.


if __name__ == "__main__":
    main(*sys.argv[1:])
