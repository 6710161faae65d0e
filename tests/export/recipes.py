"""The files in `serving/`."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[2]
SERVING = ROOT / "serving"


def image_flags():
    """The server flags in the Dockerfile."""
    return json.loads((SERVING / "Dockerfile").read_text().partition("\nCMD")[2].replace("\\\n", ""))
