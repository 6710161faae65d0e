"""One split of a set in TensorFlow Datasets, named as `tfds:NAME[:SPLIT]`."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from keras_mvn.data.columns import TEXT_NAMES
from keras_mvn.data.table import Table, cell_text, in_blocks
from keras_mvn.errors import InputError, import_extra

logger = logging.getLogger(__name__)

# A name may end in a version, and a split may hold a slice: both have colons of their own.
ADDRESS = re.compile(r"tfds:(?P<name>[^:]+(?::\d+\.[\d*]+\.[\d*]+)?)(?::(?P<split>.+))?")


def is_tfds(source: str | Path | None) -> bool:
    """Whether `source` names a set in TensorFlow Datasets, so that reading it loads TensorFlow."""
    return str(source).startswith("tfds:") and not Path(str(source)).exists()


def read_tfds(source: str) -> Table:
    address = ADDRESS.fullmatch(source)
    if not address:
        raise InputError(f"Cannot read {source}. Write it as tfds:NAME or tfds:NAME:SPLIT, such as tfds:trec:test.")
    tfds = import_extra("tensorflow_datasets", "tfds", f"Reading {source}")
    builder = _prepared_builder(tfds, address["name"])
    splits = ", ".join(sorted(builder.info.splits))
    split = address["split"] or (splits if len(builder.info.splits) == 1 else "train")
    name = f"tfds:{address['name']}:{split}"
    try:
        files = builder.info.splits[split].file_instructions
    except (KeyError, ValueError, AssertionError) as error:
        raise InputError(f"tfds:{address['name']} has no split {split!r}. Its splits are {splits}.") from error
    if not address["split"] and split != splits:
        logger.warning("%s names no split; reading %s. Add :SPLIT to choose among %s.", source, split, splits)

    features = _single_values(tfds, builder, name)
    decoders = {column: _decoder(tfds, feature) for column, feature in features.items()}
    labels = [column for column, feature in features.items() if isinstance(feature, tfds.features.ClassLabel)]
    bodies = [column for column in features if column in TEXT_NAMES]
    return Table(
        name,
        list(features),
        lambda: in_blocks(enumerate(_rows(name, files, decoders), 2)),  # As if under a header.
        default_text_columns=("title", *bodies) if "title" in features and len(bodies) == 1 else (),
        default_label_column=labels[0] if len(labels) == 1 else "label-coarse" if "label-coarse" in labels else None,
        advice_without_labels=f"An unlabelled split (label -1) serves only for prediction. The splits are {splits}.",
    )


def _prepared_builder(tfds: Any, name: str) -> Any:
    from tensorflow_datasets.core import registered, visibility

    try:
        # Otherwise an unknown name is looked up in an online index of community code.
        with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]):
            builder = tfds.builder(name)
    except registered.DatasetNotFoundError as error:
        raise InputError(
            f"TensorFlow Datasets has no set {name!r}. Check the name against its catalogue or, for a set of your own, "
            "point TFDS_DATA_DIR at the folder where it was prepared."
        ) from error
    except (ValueError, TypeError, AssertionError, OSError) as error:
        raise InputError(f"Cannot open tfds:{name} ({_cause(error)}). Check its config and version.") from error
    if not builder.is_prepared():
        logger.info("Downloading tfds:%s to %s.", name, builder.data_dir)
        try:
            with redirect_stdout(sys.stderr):  # TFDS prints its progress where the results go.
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except Exception as error:  # Each set runs code of its own, which can raise anything.
            raise InputError(
                f"Could not download and prepare tfds:{name} ({_cause(error)}). "
                "Check the connection, or point TFDS_DATA_DIR at a prepared copy."
            ) from error
    if builder.info.file_format not in (None, tfds.core.FileFormat.TFRECORD):
        raise InputError(f"tfds:{name} is stored as {builder.info.file_format.value}. Prepare it as tfrecord.")
    return builder


def _cause(error: Exception) -> str:
    """The first sentence; TFDS can go on for pages."""
    return " ".join(str(error).split()).split(". ")[0][:300] or type(error).__name__


def _single_values(tfds: Any, builder: Any, name: str) -> dict[str, Any]:
    """The features that fit in a cell, sorted, since TFDS does not keep their order."""
    features = builder.info.features
    features = dict(sorted(features.items())) if isinstance(features, tfds.features.FeaturesDict) else {}
    kept = {key: kind for key, kind in features.items() if isinstance(kind, tfds.features.Tensor) and kind.shape == ()}
    if not any(np.dtype(kind.np_dtype).kind in "OUS" for kind in kept.values()):
        raise InputError(f"{name} has no feature that holds one text. Choose a text classification set.")
    if left_out := sorted(features.keys() - kept.keys()):
        logger.warning("%s: left out the features that are not single values: %s.", name, ", ".join(left_out))
    return kept


def _decoder(tfds: Any, feature: Any) -> Callable[[Any], Any]:
    if not isinstance(feature, tfds.features.ClassLabel):
        return lambda value: cell_text(value) if isinstance(value, bytes) else value
    names = feature.names if feature.num_classes else None
    return lambda number: None if number < 0 else names[number] if names else number


def _rows(name: str, files: list[Any], decoders: dict[str, Callable[[Any], Any]]) -> Iterator[list[Any]]:
    # Not through tf.data: running any op starts TensorFlow's runtime, and a strategy can only be set up before that.
    import tensorflow as tf

    for file in files:
        damaged = f"{file.filename} of {name} is damaged or missing. Delete its folder, and prepare the set again."
        count = 0
        try:
            records = tf.compat.v1.io.tf_record_iterator(file.filename)
            for record in islice(records, file.skip, file.skip + file.take):
                stored = tf.train.Example.FromString(record).features.feature
                count += 1
                yield [_cell(stored[column], decode) for column, decode in decoders.items()]
        except tf.errors.OpError as error:
            raise InputError(damaged) from error
        if count != file.take:
            raise InputError(damaged)


def _cell(stored: Any, decode: Callable[[Any], Any]) -> Any:
    kind = stored.WhichOneof("kind")
    values = getattr(stored, kind).value if kind else ()
    return decode(values[0]) if values else None
