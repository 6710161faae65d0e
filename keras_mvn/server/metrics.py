"""Prometheus metrics. The two about requests have TF Serving's names, labels and units, so dashboards carry over."""

import collections
from collections.abc import Iterator
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from keras_mvn.server.scheduler import Scheduler
from keras_mvn.server.watching import WatchedModel

# The names of the gRPC codes that TF Serving counts requests by.
STATUS_NAMES: dict[int, str] = {
    HTTPStatus.OK: "OK",
    HTTPStatus.BAD_REQUEST: "INVALID_ARGUMENT",
    HTTPStatus.NOT_FOUND: "NOT_FOUND",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "RESOURCE_EXHAUSTED",
    HTTPStatus.INTERNAL_SERVER_ERROR: "INTERNAL",
    HTTPStatus.SERVICE_UNAVAILABLE: "UNAVAILABLE",
}
LATENCY_BUCKETS = [10 * 1.8**power for power in range(33)]  # In microseconds.


class Metrics(Collector):
    """Counts requests, and reads the rest from the model file and the queues when it is scraped."""

    def __init__(self, name: str, watched: WatchedModel, scheduler: Scheduler) -> None:
        self._name, self._watched, self._scheduler = name, watched, scheduler
        self._requests = collections.Counter(dict.fromkeys(STATUS_NAMES.values(), 0))
        self._texts: collections.Counter[str] = collections.Counter()
        self._registry = CollectorRegistry()
        self._latency = Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds that answered requests took.",
            ["model_name", "API", "entrypoint"],
            buckets=LATENCY_BUCKETS,
            registry=self._registry,
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count_request(self, status: int) -> None:
        self._requests[STATUS_NAMES.get(status, "CANCELLED")] += 1

    def count_answer(self, method: str, signature: str, texts: int, seconds: float) -> None:
        self._texts[signature] += texts
        self._latency.labels(self._name, method, "REST").observe(seconds * 1e6)

    def page(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        # Not declared a counter, since the library would then add `_total` to its name.
        requests = UnknownMetricFamily(
            ":tensorflow:serving:request_count", "Requests.", labels=["model_name", "status"]
        )
        for status, count in self._requests.items():
            requests.add_metric([self._name, status], count)
        texts = CounterMetricFamily("keras_mvn_texts", "Texts answered.", labels=["signature"])
        for signature, count in self._texts.items():
            texts.add_metric([signature], count)
        queued = GaugeMetricFamily("keras_mvn_queued_requests", "Requests in each queue.", labels=["queue"])
        for name, queue in self._scheduler.queues.items():
            queued.add_metric([name], queue.requests)
        model = self._watched.current
        served = {"model_name": self._name, "version": str(model.version), "sha256": model.sha256}
        yield from (requests, texts, queued, InfoMetricFamily("keras_mvn_model", "The model being served.", served))
        refused = bool(self._watched.refusal)
        yield GaugeMetricFamily("keras_mvn_model_refused", "1 while the model file cannot be served.", refused)
