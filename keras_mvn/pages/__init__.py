"""Self-contained HTML. Every value is escaped, and a page's policy forbids scripts and requests besides."""

import functools
from pathlib import Path
from typing import Any

from keras_mvn.data.atomic import atomic_path


@functools.cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_mvn", "pages"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def write_page(path: str | Path, template: str, **values: Any) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(render(template, **values), "utf-8", errors="replace")
