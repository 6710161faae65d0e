"""Classifies texts over TF Serving's REST API, with the standard library alone. Prints a JSON line for each."""

import argparse
import json
import sys
import urllib.error
import urllib.request


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--server", default="127.0.0.1:8501")
    parser.add_argument("--model", default="classifier")
    args = parser.parse_args()

    request = urllib.request.Request(
        f"http://{args.server}/v1/models/{args.model}:predict",
        json.dumps({"instances": args.texts}).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            predictions = json.load(response)["predictions"]
    except urllib.error.HTTPError as error:
        sys.exit(f"Error from {args.server}: {error.read().decode()}")
    except OSError as error:
        sys.exit(f"Error from {args.server}: {error}")
    for prediction in predictions:
        print(json.dumps({"label": prediction["label"], "confidence": prediction["confidence"]}, ensure_ascii=False))


if __name__ == "__main__":
    main()
