"""Starting and stopping the server."""

import ipaddress
import logging
import re
import shlex
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from keras_mvn.errors import InputError
from keras_mvn.runtime import Effort, Signatures
from keras_mvn.runtime.abstention import choose_abstention
from keras_mvn.runtime.signatures import DEFAULT_TOP_K
from keras_mvn.server.limits import Limits
from keras_mvn.server.watching import WatchedModel
from keras_mvn.storage import OpenModel

logger = logging.getLogger(__name__)

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8501  # TF Serving's REST port.
SHUTDOWN_SECONDS = 20
KEEP_ALIVE_SECONDS = 75  # Longer than the minute for which load balancers commonly keep an idle connection.


class Server:
    """Serves a model file over TF Serving's REST protocol, in the background, for the length of a `with` block.

    Leaving the block stops new connections, and answers the requests that have already arrived.

    Args:
        model: A `.keras` file. A file that replaces it is taken up without dropping a request.
        host: The address to listen on. The server has no authentication, so the default is loopback.
        port: The port to listen on, or 0 for any free one.
        name: The model's name in URLs. By default, the file's stem.
        effort: Which texts reach the model's encoder: `fast`, `auto` or `full`. By default, the model's own.
        precision: Abstain where needed for answers to be right this often.
        min_confidence: Abstain below this confidence.
        reject_unknown: Abstain on texts that are unlike the training texts. `precision` implies it.
        top_k: How many labels the `top_k` signature gives, if the model has as many.
        allow_label_change: Take up a replacement even if its labels differ.
        **limits: `max_body_mb`, `max_texts` and `max_queue`, as `Limits` describes them.

    Attributes:
        address: Inside the block, the host and port in use, as in `127.0.0.1:8501`.
    """

    address: str

    def __init__(
        self,
        model: str | Path,
        *,
        host: str = DEFAULT_HOST,
        port: int = DEFAULT_PORT,
        name: str | None = None,
        effort: Effort | None = None,
        precision: float | None = None,
        min_confidence: float | None = None,
        reject_unknown: bool = False,
        top_k: int = DEFAULT_TOP_K,
        allow_label_change: bool = False,
        **limits: int,
    ) -> None:
        self.model, self.host, self.port = Path(model).absolute(), host, port
        self.name = self.model.stem if name is None else name
        self.effort, self.precision, self.min_confidence, self.top_k = effort, precision, min_confidence, top_k
        self.reject_unknown = reject_unknown
        self.allow_label_change, self.limits = allow_label_change, Limits(**limits)
        if top_k < 1:
            raise InputError(f"`top_k` must be at least 1, got {top_k}.")
        if not re.fullmatch("[^/:]+", self.name):
            raise InputError(f"A model's name cannot be empty or hold / or :, got {self.name!r}. Set one with --name.")

    @property
    def url(self) -> str:
        """The model's URL. Add `:predict`, `:classify` or `/metadata` to it."""
        return f"http://{self.address}/v1/models/{quote(self.name)}"

    def __enter__(self) -> Self:
        # Imported here, so that the other commands start without the HTTP libraries.
        import uvicorn

        from keras_mvn.server.app import Routes
        from keras_mvn.server.scheduler import Scheduler

        with ExitStack() as stack:
            listener = stack.enter_context(self._listen())
            watched = WatchedModel(self.model, self._signatures_of, self.allow_label_change)
            scheduler = Scheduler(self.limits)
            stack.callback(scheduler.close)
            config = uvicorn.Config(
                Routes(self.name, watched, scheduler, self.limits).app(),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
            config.load()
            http, stop = uvicorn.Server(config), threading.Event()
            # Daemons, so that a second Ctrl-C ends the process without waiting for them.
            watcher = threading.Thread(target=watched.watch, args=[stop], daemon=True)
            self._thread = threading.Thread(target=http.run, args=[[listener]], daemon=True)
            for thread in (watcher, self._thread):
                thread.start()
                stack.callback(thread.join)
            stack.callback(stop.set)
            stack.callback(setattr, http, "should_exit", True)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def wait(self) -> None:
        """Blocks until a signal interrupts it."""
        while self._thread.is_alive():
            time.sleep(1)
        raise RuntimeError("The HTTP server stopped unexpectedly.")

    def _listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {self.host}, port {self.port}: {error}. Choose another --host or --port."
            ) from error
        host, port, *_ = listener.getsockname()
        self.address = f"[{host}]:{port}" if family == socket.AF_INET6 else f"{host}:{port}"
        if not ipaddress.ip_address(host).is_loopback:
            logger.warning("The server has no authentication: anyone who can reach %s can use it.", self.address)
        return listener

    def _signatures_of(self, model: OpenModel) -> Signatures:
        threshold = None
        if self.precision is not None:
            threshold = model.threshold_for(self.precision, self.effort)
            logger.info("%s", threshold)
        abstention = choose_abstention(threshold, self.min_confidence, self.reject_unknown)
        return Signatures(model.predictor, top_k=self.top_k, abstention=abstention, effort=self.effort)


def serve(model: str | Path, **options: Any) -> None:
    """Serves a model file until Ctrl-C or SIGTERM, answers the requests that have arrived, and returns.

    Call it from the main thread. It takes the arguments of `Server`, which serves in the background instead.
    """
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Server(model, **options) as server, suppress(KeyboardInterrupt):
            example = ["curl", "-d", '{"instances": ["My order has not arrived."]}', f"{server.url}:predict"]
            logger.info("Serving %s until Ctrl-C. Try:\n  %s", server.url, shlex.join(example))
            server.wait()
        logger.info("Stopped.")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
