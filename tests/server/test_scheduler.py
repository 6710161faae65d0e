"""The queues, on a stand-in model whose slow parts wait until a test lets them go."""

import asyncio
import threading

import numpy as np
import pytest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from keras_mvn.server.limits import Limits
from keras_mvn.server.protocol import Query
from keras_mvn.server.scheduler import FAST_BATCH, SLOW_BATCH, Scheduler


def padded_words(texts):
    rows = [text.split() for text in texts]
    width = max(1, *map(len, rows))
    return np.array([row + [""] * (width - len(row)) for row in rows], object)


class Model:
    """A text's labels are its words. Only the encoder can read a text with `?`."""

    def __init__(self, effort):
        self.effort, self.may_be_slow = effort, effort != "fast"
        self.batches, self.go = [], threading.Event()
        self.predictor = self

    def is_slow(self, effort):
        return effort != "fast"

    def serving_default(self, texts):
        self.batches.append(texts)
        assert "broken" not in texts
        assert not self.may_be_slow or self.go.wait(30)
        return {"labels": padded_words(texts), "confidence": np.float32([len(text) for text in texts])}

    def fast_stage(self, signature, texts):
        read = ["" if "?" in text else text for text in texts]
        outputs = {"labels": padded_words(read), "confidence": np.float32([len(text) for text in read])}
        return {**outputs, "passed_on": np.array(["?" in text for text in texts])}

    def explain(self, texts):
        assert self.go.wait(30)
        return {"words": padded_words(texts), "scores": (padded_words(texts) != "").astype("float32")}


class Requests:
    def __init__(self, effort="fast", **limits):
        self.model, self.scheduler, self.left = Model(effort), Scheduler(Limits(**limits)), False

    async def client_left(self):
        return self.left

    def send(self, *texts, signature="serving_default", model=None):
        query = Query(signature, list(texts), "inputs")
        return asyncio.ensure_future(self.scheduler.answer(model or self.model, query, self.client_left))


def in_event_loop(test):
    return lambda: asyncio.run(test())


@in_event_loop
async def test_waiting_requests_share_a_batch_and_get_only_their_own_rows_and_padding():
    requests = Requests()
    first, second = await asyncio.gather(requests.send("a b c", "d"), requests.send("e"))
    assert requests.model.batches == [["a b c", "d", "e"]]
    assert first["labels"].tolist() == [["a", "b", "c"], ["d", "", ""]]
    assert second["labels"].tolist() == [["e"]]


@in_event_loop
async def test_two_versions_never_share_a_batch():
    requests, newer = Requests(), Model("fast")
    await asyncio.gather(requests.send("a"), requests.send("b", model=newer))
    assert (requests.model.batches, newer.batches) == ([["a"]], [["b"]])


@in_event_loop
async def test_a_large_request_lets_a_later_one_in_between():
    requests, large = Requests(), [letter * FAST_BATCH for letter in "abc"]
    outputs, _ = await asyncio.gather(requests.send(*large), requests.send("small"))
    assert [batch[0][0] for batch in requests.model.batches] == ["a", "s", "b", "c"]
    assert outputs["labels"][:, 0].tolist() == large


@in_event_loop
async def test_texts_that_the_fast_stage_settles_do_not_wait_for_the_encoder():
    requests = Requests("auto")
    mixed = requests.send("easy", "a hard one?", "also easy", "why?")
    assert (await requests.send("quick"))["labels"].tolist() == [["quick"]]
    assert not mixed.done()
    requests.model.go.set()
    outputs = await mixed
    assert requests.model.batches == [["a hard one?", "why?"]]
    assert outputs["labels"].tolist() == [
        ["easy", "", ""],
        ["a", "hard", "one?"],
        ["also", "easy", ""],
        ["why?", "", ""],
    ]
    assert outputs["confidence"].tolist() == [4, 11, 9, 4]


@in_event_loop
async def test_a_full_queue_of_explanations_refuses_more_and_does_not_hold_up_predictions():
    requests = Requests(max_queue=32)
    held = [requests.send("a b", "c" * 2000, signature="explain") for _ in range(2)]
    with pytest.raises(HTTPException, match="503"):
        await requests.send("one more", signature="explain")
    assert (await requests.send("quick"))["confidence"].tolist() == [5]
    requests.model.go.set()
    assert [outputs["scores"].tolist() for outputs in await asyncio.gather(*held)] == [[[1, 1], [1, 0]]] * 2
    assert (await requests.send("again", signature="explain"))["words"].tolist() == [["again"]]


@in_event_loop
async def test_a_queue_is_bounded_in_characters_too():
    requests = Requests("full", max_body_mb=1)
    held = [requests.send("a" * 1_000_000) for _ in range(4)]
    with pytest.raises(HTTPException, match="503"):
        await requests.send("a" * 1_000_000)
    requests.model.go.set()
    await asyncio.gather(*held)


@in_event_loop
async def test_work_stops_when_the_client_has_left():
    requests = Requests("full")
    requests.left = True
    requests.model.go.set()
    with pytest.raises(ClientDisconnect):
        await requests.send(*["a" * SLOW_BATCH] * 5)
    assert len(requests.model.batches) == 1
    assert requests.scheduler.queues["slow"].requests == 0


@in_event_loop
async def test_the_queue_outlives_a_failed_batch():
    requests = Requests()
    with pytest.raises(AssertionError):
        await requests.send("broken")
    assert (await requests.send("fine"))["labels"].tolist() == [["fine"]]
