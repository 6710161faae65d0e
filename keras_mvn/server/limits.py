"""How much the server accepts. The command line reads the defaults from here, so this file imports little."""

from dataclasses import asdict, dataclass

from keras_mvn.errors import InputError

MEGABYTE = 2**20


@dataclass(frozen=True)
class Limits:
    """The bounds on one request, and on the requests that wait.

    Attributes:
        max_body_mb: The size of a request's body, after any gzip is undone.
        max_texts: The texts in one request.
        max_queue: The requests that a queue holds, those being answered included. Explanations get a sixteenth.
    """

    max_body_mb: int = 32
    max_texts: int = 4096
    max_queue: int = 1024

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int) or value < 1:
                raise InputError(f"`{name}` must be a whole number of at least 1, got {value!r}.")

    @property
    def body_bytes(self) -> int:
        return self.max_body_mb * MEGABYTE
