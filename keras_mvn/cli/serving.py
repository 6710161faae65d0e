"""The `serve` command."""

from typing import Annotated

from typer import Option

from keras_mvn import server
from keras_mvn.cli.options import Model, Precision
from keras_mvn.cli.using import EffortOption, MinConfidence, RejectUnknown
from keras_mvn.runtime.signatures import DEFAULT_TOP_K
from keras_mvn.server.limits import Limits
from keras_mvn.server.running import DEFAULT_HOST, DEFAULT_PORT


def serve(
    model: Model,
    host: Annotated[str, Option(help="The address to listen on. 0.0.0.0 admits other machines.")] = DEFAULT_HOST,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on, or 0 for a free one.")] = DEFAULT_PORT,
    name: Annotated[str | None, Option(help="The model's name in URLs. By default, the file's stem.")] = None,
    effort: EffortOption = None,
    precision: Precision = None,
    min_confidence: MinConfidence = None,
    reject_unknown: RejectUnknown = False,
    top_k: Annotated[int, Option(min=1, help="How many labels the top_k signature gives.")] = DEFAULT_TOP_K,
    allow_label_change: Annotated[
        bool, Option("--allow-label-change", help="Take up a replaced MODEL even if its labels differ.")
    ] = False,
    max_body_mb: Annotated[int, Option(min=1, help="The largest request body, in megabytes.")] = Limits.max_body_mb,
    max_texts: Annotated[int, Option(min=1, help="The most texts in one request.")] = Limits.max_texts,
    max_queue: Annotated[
        int, Option(min=1, help="How many requests may wait. More get status 503.")
    ] = Limits.max_queue,
) -> None:
    """Answer requests over TF Serving's REST protocol, and follow MODEL when it is replaced."""
    server.serve(**locals())
