"""Which queue a request's texts go through, so that slow work never holds up quick work."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np
from starlette.requests import ClientDisconnect

from keras_mvn.runtime import Signatures
from keras_mvn.server.batching import BatchQueue, Function
from keras_mvn.server.limits import Limits
from keras_mvn.server.protocol import Outputs, Query

ClientCheck = Callable[[], Awaitable[bool]]

QUEUED_BODIES = 4  # A queue holds as much text as this many bodies of the largest size.
# The characters in a batch. The fast stage takes a millisecond or two for its batch, and an encoder about a hundred.
FAST_BATCH, SLOW_BATCH, EXPLAINED_BATCH = 32_000, 4_000, 1_000


@dataclass(frozen=True)
class _FastStage:
    """Unlike partial functions, two of these can be equal, which lets their jobs share a batch."""

    signatures: Signatures
    name: str

    def __call__(self, texts: list[str]) -> Outputs:
        return self.signatures.fast_stage(self.name, texts)


class Scheduler:
    """Three queues: `fast` for the fast stage, `slow` for an encoder, TensorFlow or a huge text, and `explain`."""

    def __init__(self, limits: Limits) -> None:
        requests, cost = limits.max_queue, QUEUED_BODIES * limits.body_bytes
        self.queues = {
            "fast": BatchQueue(requests, cost, FAST_BATCH, threaded=False),
            "slow": BatchQueue(requests, cost, SLOW_BATCH, threaded=True),
            "explain": BatchQueue(max(requests // 16, 1), cost, EXPLAINED_BATCH, threaded=True, merges=False),
        }

    async def answer(self, signatures: Signatures, query: Query, client_left: ClientCheck) -> Outputs:
        """The outputs of the query's signature, as if its texts had been run alone and in one batch."""
        function, texts = getattr(signatures, query.signature), query.texts
        if query.signature == "explain":
            outputs = await self._through("explain", function, texts, client_left)
        elif max(map(len, texts)) > FAST_BATCH:
            outputs = await self._through("slow", function, texts, client_left)
        elif not signatures.may_be_slow:
            outputs = await self._through("fast", function, texts, client_left)
        elif signatures.effort == "auto" and not signatures.predictor.is_slow("fast"):
            outputs = await self._through("fast", _FastStage(signatures, query.signature), texts, client_left)
            if len(passed_on := np.flatnonzero(outputs.pop("passed_on"))):
                redone = await self._through("slow", function, [texts[row] for row in passed_on], client_left)
                outputs = _with_rows_replaced(outputs, passed_on, redone)
        else:
            outputs = await self._through("slow", function, texts, client_left)
        if query.signature == "serving_default" and "labels" in outputs:
            # The batch was padded to the most labels of any text, which may be another request's.
            outputs["labels"] = outputs["labels"][:, : (outputs["labels"] != "").sum(axis=1).max(initial=1)]
        return outputs

    def close(self) -> None:
        for queue in self.queues.values():
            queue.close()

    async def _through(self, name: str, function: Function, texts: list[str], client_left: ClientCheck) -> Outputs:
        queue, parts = self.queues[name], list[Outputs]()
        with queue.place(texts):
            for part in queue.split(texts):
                if parts and await client_left():
                    raise ClientDisconnect
                parts.append(await queue.run(function, part))
        return parts[0] if len(parts) == 1 else _joined(parts)


def _with_rows_replaced(outputs: Outputs, rows: np.ndarray, replacements: Outputs) -> Outputs:
    joined = _joined([outputs, replacements])
    for values in joined.values():
        values[rows] = values[-len(rows) :]
    return {name: values[: -len(rows)] for name, values in joined.items()}


def _joined(parts: list[Outputs]) -> Outputs:
    return {name: _concatenated([part[name] for part in parts]) for name in parts[0]}


def _concatenated(arrays: list[np.ndarray]) -> np.ndarray:
    """Pads rows of different lengths as the signatures do, with "" or 0."""
    if arrays[0].ndim == 1:
        return np.concatenate(arrays)
    dtype, shape = arrays[0].dtype, (sum(map(len, arrays)), max(array.shape[1] for array in arrays))
    joined, start = np.full(shape, "" if dtype.kind == "O" else 0, dtype), 0
    for array in arrays:
        joined[start : start + len(array), : array.shape[1]] = array
        start += len(array)
    return joined
