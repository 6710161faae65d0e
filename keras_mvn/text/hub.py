"""Finding a pretrained model's files, on disk or on the model hub."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_mvn.config import DEFAULT_VECTORS
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

ENGLISH_ENCODER = "intfloat/e5-small-v2"
SIMILARITY_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PINNED_REVISIONS = {
    DEFAULT_VECTORS: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ENGLISH_ENCODER: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    SIMILARITY_ENCODER: "a50ef00143b4d5391434df20ae11632588ac25be",
    MULTILINGUAL_ENCODER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"
FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz")


def locate(source: str, names: Sequence[str], what: str, way_out: str) -> Path:
    """The local file or folder for `source`, which is a path or a model-hub name.

    Args:
        names: The files to download from the hub, unless they are cached. All come from the revision of the first.
        what, way_out: For error messages: what `source` is, and what the user can do instead.
    """
    path = Path(source).expanduser()
    if path.exists():
        return path
    if path.suffix in FILE_SUFFIXES or source.startswith(("/", ".", "~")):
        raise InputError(f"Cannot find the {what} {source}. Check the path. {way_out}")
    import huggingface_hub

    def fetch(name: str, revision: str | None) -> Path:
        cached = huggingface_hub.try_to_load_from_cache(source, name, revision=revision)
        if not isinstance(cached, str):
            logger.info("Downloading %s of %s, once.", name, source)
            cached = huggingface_hub.hf_hub_download(source, name, revision=revision)
        return Path(cached)

    try:
        folder = fetch(names[0], PINNED_REVISIONS.get(source)).parent
        for name in names[1:]:
            fetch(name, folder.name)  # The hub's cache names a folder after its commit.
        return folder
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise InputError(
            f"Cannot get the {what} {source} from the model hub ({type(error).__name__}). {way_out}"
        ) from error


def read_tokenizer(folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The content of `tokenizer.json`, and its tokens in id order."""
    content = json.loads((folder / TOKENIZER).read_text("utf-8"))
    tokens = content["model"]["vocab"]
    return content, sorted(tokens, key=tokens.__getitem__) if isinstance(tokens, dict) else [t for t, _ in tokens]
