"""Bounded queues that run the texts of many requests together, and give each request its turn."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from starlette.exceptions import HTTPException

from keras_mvn.server.protocol import Outputs

Function = Callable[[list[str]], Outputs]

TEXT_OVERHEAD = 32  # Even an empty text costs about as much as this many characters.


def cost_of(texts: list[str]) -> int:
    """A measure of the work and memory that texts need, in characters."""
    return sum(map(len, texts)) + TEXT_OVERHEAD * len(texts)


@dataclass(frozen=True)
class _Job:
    function: Function
    texts: list[str]
    cost: int
    result: asyncio.Future[Outputs]


class BatchQueue:
    """Runs jobs in the order they came. A lone job starts at once, and those that had to wait run as one batch.

    Args:
        max_requests: How many requests may hold a place.
        max_cost: The most that their texts may cost together.
        batch_cost: The most that a batch costs, unless it is a single text.
        threaded: Whether batches run on a thread of the queue's own. Otherwise they run on the event loop, which is
            quicker for batches that take about a millisecond.
        merges: Whether jobs may share a batch.
    """

    def __init__(
        self, max_requests: int, max_cost: int, batch_cost: int, *, threaded: bool, merges: bool = True
    ) -> None:
        self.max_requests, self.max_cost, self.batch_cost, self.merges = max_requests, max_cost, batch_cost, merges
        self.requests = self.cost = 0
        self._jobs: deque[_Job] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1) if threaded else None

    @contextmanager
    def place(self, texts: list[str]) -> Iterator[None]:
        """Holds a request's place in the queue, or refuses the request with status 503."""
        cost = cost_of(texts)
        if self.requests >= self.max_requests or (self.requests and self.cost + cost > self.max_cost):
            message = "The server's queue is full. Try again shortly."
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, message, {"Retry-After": "1"})
        self.requests, self.cost = self.requests + 1, self.cost + cost
        try:
            yield
        finally:
            self.requests, self.cost = self.requests - 1, self.cost - cost

    def split(self, texts: list[str]) -> Iterator[list[str]]:
        """Cuts a request into jobs that fit a batch. Queued one after another, they let other requests in between."""
        start = cost = 0
        for end, text in enumerate(texts):
            if cost and cost + len(text) + TEXT_OVERHEAD > self.batch_cost:
                yield texts[start:end]
                start, cost = end, 0
            cost += len(text) + TEXT_OVERHEAD
        yield texts[start:]

    def run(self, function: Function, texts: list[str]) -> asyncio.Future[Outputs]:
        """Queues a job, and returns a future of its own rows of the batch's outputs."""
        job = _Job(function, texts, cost_of(texts), asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return job.result

    def close(self) -> None:
        """Waits for the running batch, and ends the queue's thread."""
        if self._thread:
            self._thread.shutdown()

    async def _work(self) -> None:
        while self._jobs:
            batch = self._next_batch()
            try:
                outputs = await self._call(batch[0].function, [text for job in batch for text in job.texts])
            except Exception as error:
                for job in batch:
                    if not job.result.cancelled():
                        job.result.set_exception(error)
                continue
            start = 0
            for job in batch:
                rows = slice(start, start := start + len(job.texts))
                if not job.result.cancelled():
                    job.result.set_result({name: values[rows] for name, values in outputs.items()})
            await asyncio.sleep(0)  # The replies go out before the next batch runs.

    async def _call(self, function: Function, texts: list[str]) -> Outputs:
        if self._thread is None:
            return function(texts)
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, texts)

    def _next_batch(self) -> list[_Job]:
        batch = [self._jobs.popleft()]
        room = self.batch_cost - batch[0].cost
        while self.merges and self._jobs and self._jobs[0].function == batch[0].function and self._jobs[0].cost <= room:
            batch.append(self._jobs.popleft())
            room -= batch[-1].cost
        return batch
