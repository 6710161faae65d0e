"""Finding a pretrained model's files, on disk or on the model hub."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_mvn.config import DEFAULT_VECTORS
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

PINNED_REVISIONS = {DEFAULT_VECTORS: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"
FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz")


def locate(source: str, names: Sequence[str], what: str, way_out: str) -> Path:
    """The local file or folder for `source`. From the hub, the files with these `names` are downloaded if need be."""
    path = Path(source).expanduser()
    if path.exists():
        return path
    if path.suffix in FILE_SUFFIXES or source.startswith(("/", ".", "~")):
        raise InputError(f"Cannot find the {what} {source}. Check the path. {way_out}")
    import huggingface_hub

    def fetch(name: str) -> Path:
        revision = PINNED_REVISIONS.get(source)
        cached = huggingface_hub.try_to_load_from_cache(source, name, revision=revision)
        if not isinstance(cached, str):
            logger.info("Downloading %s of %s, once.", name, source)
            cached = huggingface_hub.hf_hub_download(source, name, revision=revision)
        return Path(cached)

    try:
        return list(map(fetch, names))[-1].parent
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise InputError(
            f"Cannot get the {what} {source} from the model hub ({type(error).__name__}). {way_out}"
        ) from error


def read_tokenizer(folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The content of `tokenizer.json`, and its tokens in id order."""
    content = json.loads((folder / TOKENIZER).read_text("utf-8"))
    tokens = content["model"]["vocab"]
    return content, sorted(tokens, key=tokens.__getitem__) if isinstance(tokens, dict) else [t for t, _ in tokens]
