"""The HTTP routes."""

import asyncio
import logging
import re
import time
import traceback
import zlib
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from keras_mvn.server import protocol
from keras_mvn.server.limits import Limits
from keras_mvn.server.metrics import Metrics
from keras_mvn.server.protocol import invalid
from keras_mvn.server.scheduler import Scheduler
from keras_mvn.server.watching import LoadedModel, WatchedModel

logger = logging.getLogger(__name__)

MODEL_PATH = r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
POST_PATH = re.compile(MODEL_PATH + ":(?P<method>predict|classify|regress)")
GET_PATH = re.compile(MODEL_PATH + "(?P<metadata>/metadata)?")
JSON = "application/json"
CLIENT_CLOSED_REQUEST = 499
DISCARD_SECONDS = 5


class Routes:
    """Answers the requests for one model, which clients know as `name`."""

    def __init__(self, name: str, watched: WatchedModel, scheduler: Scheduler, limits: Limits) -> None:
        self.name, self.watched, self.scheduler, self.limits = name, watched, scheduler, limits
        self.metrics = Metrics(name, watched, scheduler)

    def app(self) -> Starlette:
        routes = [
            Route("/v1/{path:path}", self.infer, methods=["POST"]),
            Route("/v1/{path:path}", self.describe),
            Route("/metrics", self.scrape),
            Route("/", self.summarise),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _error_reply})

    async def infer(self, request: Request) -> Response:
        try:
            reply = await self._answer(request)
        except HTTPException as error:
            reply = await _error_reply(request, error)
        except ClientDisconnect:
            reply = Response(status_code=CLIENT_CLOSED_REQUEST)
        except Exception as error:
            # The error's own message is left out, because it could quote a text.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
            reply = _json({"error": "The request failed. See the server's log."}, HTTPStatus.INTERNAL_SERVER_ERROR)
        self.metrics.count_request(reply.status_code)
        return reply

    async def describe(self, request: Request) -> Response:
        path = _match(GET_PATH, request)
        model = self._model_for(path, for_status=not path["metadata"])
        if path["metadata"]:
            return _json(protocol.metadata(self.name, model.version, model.signatures.outputs))
        versions = [protocol.version_status(model.version)]
        if (refusal := self.watched.refusal) and not path["version"]:
            versions.append(protocol.version_status(model.version + 1, refusal))
        return _json({"model_version_status": versions})

    async def scrape(self, request: Request) -> Response:
        return Response(self.metrics.page(), media_type="text/plain; version=0.0.4")

    async def summarise(self, request: Request) -> Response:
        model = self.watched.current
        return _json({"name": self.name, **model.summary(), "refused": self.watched.refusal, "limits": self.limits})

    async def _answer(self, request: Request) -> Response:
        started = time.perf_counter()
        body = await self._read_body(request)
        path = _match(POST_PATH, request)
        model = self._model_for(path)  # The request keeps this version, even if another is loaded meanwhile.
        query = protocol.parse_query(path["method"], body)
        del body
        if len(query.texts) > self.limits.max_texts:
            raise invalid(
                f"The request has {len(query.texts):,} texts, and the limit is {self.limits.max_texts:,}. "
                "Send fewer at a time, or raise --max-texts."
            )
        outputs = await self.scheduler.answer(model.signatures, query, request.is_disconnected)
        reply = Response(protocol.format_reply(query, outputs), media_type=JSON)
        self.metrics.count_answer(path["method"], query.signature, len(query.texts), time.perf_counter() - started)
        return reply

    def _model_for(self, path: re.Match[str], for_status: bool = False) -> LoadedModel:
        model, name, version = self.watched.current, path["name"], path["version"]
        if path["label"]:
            raise invalid(f"Unrecognized servable version label: {path['label']}")
        if name == self.name and (not version or int(version) == model.version):
            return model
        if for_status:  # TF Serving words this differently there.
            message = f"Could not find {f'version {version}' if version else 'any versions'} of model {name}"
        else:
            wanted = f"Specific({name}, {version})" if version else f"Latest({name})"
            message = f"Servable not found for request: {wanted}"
        raise HTTPException(HTTPStatus.NOT_FOUND, message)

    async def _read_body(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        chunks, size = [], 0
        async for chunk in request.stream():
            self._check_size(size := size + len(chunk))
            chunks.append(chunk)
        body = b"".join(chunks)
        if request.headers.get("content-encoding") == "gzip":
            try:
                body = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, self.limits.body_bytes + 1)
            except zlib.error:
                raise invalid("The body is not valid gzip, although Content-Encoding says so.") from None
            self._check_size(len(body))
        return body

    def _check_size(self, size: int) -> None:
        if size > self.limits.body_bytes:
            raise HTTPException(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"The body is over the limit of {self.limits.max_body_mb} MB. "
                "Send fewer texts at a time, or raise --max-body-mb.",
            )


class _EarlyReply(Response):
    """Goes out at once, then discards the rest of the upload: closing on it would hide the reply from most clients."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(DISCARD_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def _match(pattern: re.Pattern[str], request: Request) -> re.Match[str]:
    if match := pattern.fullmatch(request.scope["path"]):
        return match
    raise invalid(f"Malformed request: {request.method} {request.scope['path']}")


def _json(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(orjson.dumps(content), status, media_type=JSON)


async def _error_reply(request: Request, error: Any) -> Response:
    body = orjson.dumps({"error": error.detail})
    if error.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return _EarlyReply(body, error.status_code, {"Connection": "close"}, JSON)
    return Response(body, error.status_code, error.headers, JSON)
