"""The JSON requests and replies of TF Serving's REST API. No error message quotes a text."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal

import numpy as np
import orjson
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from starlette.exceptions import HTTPException

from keras_mvn.runtime.signatures import OutputSpec

Outputs = dict[str, np.ndarray]  # A signature's outputs by name. Each has one row for each text.

TEXT = "text"
INPUT_OF = {"serving_default": TEXT, "top_k": TEXT, "explain": TEXT, "classify": "inputs"}
DATA_TYPES = {"string": "DT_STRING", "float32": "DT_FLOAT", "bool": "DT_BOOL"}


@dataclass(frozen=True)
class Query:
    """A request's texts, the signature to run on them, and the key that they came under, which shapes the reply."""

    signature: str
    texts: list[str]
    key: Literal["instances", "inputs", "examples"]


def invalid(message: str) -> HTTPException:
    return HTTPException(HTTPStatus.BAD_REQUEST, message)


def parse_query(method: str, body: bytes) -> Query:
    """Reads the body of a `predict`, `classify` or `regress` request. Raises an `HTTPException` if it is invalid."""
    try:
        request = orjson.loads(body.decode("utf-8-sig", "replace"))
    except orjson.JSONDecodeError as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(request, dict):
        raise invalid('The body must be a JSON object, such as {"instances": ["a text"]}.')
    signature = request.get("signature_name", "")
    if not isinstance(signature, str):
        raise invalid("'signature_name' key must be a string value.")
    signature = signature or "serving_default"
    if signature not in INPUT_OF:
        raise invalid(f'Serving signature name: "{signature[:100]}" not found in signature def')
    if method == "regress":
        raise invalid("This model has no regression signature. Use :predict or :classify.")
    return _parse_predict(request, signature) if method == "predict" else _parse_classify(request, signature)


def format_reply(query: Query, outputs: Outputs) -> bytes:
    """The reply's body: an object for each text after `instances`, and a list for each output after `inputs`."""
    # orjson writes arrays of numbers itself, with no more digits than float32 has.
    columns = {
        name: np.ascontiguousarray(values) if values.dtype.kind == "f" else values.tolist()
        for name, values in outputs.items()
    }
    reply: dict[str, Any]
    if query.key == "inputs":
        reply = {"outputs": columns}
    elif query.key == "instances":
        reply = {"predictions": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
    else:
        rows = zip(columns["classes"], columns["scores"], strict=True)
        reply = {"results": [list(zip(classes, scores, strict=True)) for classes, scores in rows]}
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def version_status(version: int, error: str = "") -> dict[str, Any]:
    """One entry of the status reply: a version that is being served, or one that `error` kept from loading."""
    return {
        "version": str(version),
        "state": "END" if error else "AVAILABLE",
        "status": {"error_code": "FAILED_PRECONDITION" if error else "OK", "error_message": error},
    }


def metadata(name: str, version: int, specs: Mapping[str, Mapping[str, OutputSpec]]) -> dict[str, Any]:
    """The metadata reply. `specs` describes each output of each signature."""

    def tensor(tensor_name: str, spec: OutputSpec) -> dict[str, Any]:
        shape = {"dim": [{"size": str(size), "name": ""} for size in spec.shape], "unknown_rank": False}
        return {"dtype": DATA_TYPES[spec.dtype], "tensor_shape": shape, "name": f"{tensor_name}:0"}

    signatures = {
        signature: {
            "inputs": {INPUT_OF[signature]: tensor(f"{signature}_{INPUT_OF[signature]}", OutputSpec("string", (-1,)))},
            "outputs": {output: tensor(f"{signature}_{output}", spec) for output, spec in outputs.items()},
            "method_name": "tensorflow/serving/predict",
        }
        for signature, outputs in specs.items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _parse_predict(request: dict[str, Any], signature: str) -> Query:
    name = INPUT_OF[signature]
    read = _example_text if signature == "classify" else _text
    if "instances" in request and "inputs" in request:
        raise invalid("Not formatted correctly expecting only one of 'inputs' or 'instances' keys to exist")
    if "instances" in request:
        values = _listed(request["instances"], "instances")
        if all(isinstance(value, dict) and value.keys() == {name} for value in values):
            values = [value[name] for value in values]
        return Query(signature, [read(value, index) for index, value in enumerate(values)], "instances")
    if "inputs" not in request:
        raise invalid("Missing 'inputs' or 'instances' key")
    values = request["inputs"]
    if isinstance(values, dict):
        if name not in values:
            raise invalid(f"Missing named input: {name} in 'inputs' object.")
        values = values[name]
    return Query(signature, [read(value, index) for index, value in enumerate(_listed(values, "inputs"))], "inputs")


def _parse_classify(request: dict[str, Any], signature: str) -> Query:
    if signature != "classify":
        raise invalid(f'"{signature}" is not a classification signature. Send "signature_name": "classify".')
    if "examples" not in request:
        raise invalid("When method is classify, key 'examples' is expected and was not found")
    context, texts = request.get("context", {}), []
    for index, example in enumerate(_listed(request["examples"], "examples")):
        if not isinstance(example, dict) or not isinstance(context, dict):
            raise invalid('Example must be JSON object, such as {"text": "a text"}.')
        values = example.get(TEXT, context.get(TEXT, []))
        texts.append(_text(_only(values if isinstance(values, list) else [values], index), index))
    return Query(signature, texts, "examples")


def _listed(values: Any, key: str) -> list[Any]:
    if not isinstance(values, list):
        raise invalid(f"Expecting '{key}' to be a list, even for a single text.")
    if not values:
        raise invalid(f"No values in '{key}' array")
    return values


def _only(values: list[Any], index: int) -> Any:
    if len(values) != 1:
        raise invalid(f"Example {index} must have one value in the feature '{TEXT}', and has {len(values)}.")
    return values[0]


def _text(value: Any, index: int) -> str:
    return value if isinstance(value, str) else _bytes(value, index).decode(errors="replace")


def _bytes(value: Any, index: int) -> bytes:
    match value:
        case str():
            return value.encode()
        case {"b64": str(encoded)} if len(value) == 1:
            try:
                return base64.b64decode(encoded, validate=True)
            except ValueError:
                raise invalid(f"Failed to process element: {index}. Unable to base64 decode") from None
    raise invalid(f"Failed to process element: {index}. It is not of expected type: string")


def _example_text(value: Any, index: int) -> str:
    """The text of a serialised `tf.Example`, read by field numbers, since TensorFlow has the message's class."""

    def fields(messages: list[bytes], number: int) -> list[bytes]:
        found = (field for message in messages for field in UnknownFieldSet(Empty.FromString(message)))
        return [field.data for field in found if field.field_number == number and isinstance(field.data, bytes)]

    try:
        entries = fields(fields([_bytes(value, index)], 1), 1)  # Example.features, then Features.feature, a map.
        features = fields([entry for entry in entries if fields([entry], 1) == [TEXT.encode()]], 2)
        values = fields(fields(features, 1), 1)  # Feature.bytes_list, then BytesList.value.
    except DecodeError:
        raise invalid(f"Failed to process element: {index}. It is not a serialised tf.Example.") from None
    return _only(values, index).decode(errors="replace")
