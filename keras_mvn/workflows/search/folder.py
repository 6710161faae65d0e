"""A search's folder: which search it holds, its finished trials, and the weights of the best one."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from keras_mvn.data.atomic import atomic_path, check_writable
from keras_mvn.errors import InputError

BASE_TRIAL = 0


@dataclass(frozen=True)
class TrialResult:
    """`changes` are to the base settings. A trial that failed has an `error` and no scores."""

    number: int
    changes: dict[str, Any]
    seconds: float
    worker: str
    val_loss: float | None = None
    val_accuracy: float | None = None
    best_epoch: int | None = None
    error: str | None = None

    def __str__(self) -> str:
        name = f"Trial {self.number}{' (base settings)' * (self.number == BASE_TRIAL)}"
        if self.error:
            return f"{name} failed: {self.error}"
        return f"{name}: validation loss {self.val_loss:.4f}, accuracy {self.val_accuracy:.1%}."


def ranked(results: list[TrialResult]) -> list[TrialResult]:
    """By loss, with any that are less accurate than the base settings last. The earlier trial wins a tie."""
    floor = next((result.val_accuracy or 0 for result in results if result.number == BASE_TRIAL), 0)

    def rank(result: TrialResult) -> tuple[bool, float, int]:
        loss = float("inf") if result.val_loss is None else result.val_loss
        return (result.val_accuracy or 0) < floor, loss, result.number

    return sorted(results, key=rank)


class SearchFolder:
    """Several workers may use one folder at once: each writes only the files of its own trials."""

    def __init__(self, path: Path) -> None:
        self.path, self.state = path, path / "search"
        self.model, self.settings = path / "best.keras", path / "best.toml"
        self.table, self.plot = path / "trials.csv", path / "views.png"
        self._identity = self.state / "identity.json"

    def check(self, identity: dict[str, Any]) -> None:
        nearest = next(folder for folder in (self.path, *self.path.absolute().parents) if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file. Name a folder for the search.")
        outputs = self.model, self.settings, self.table, self.plot
        for output in outputs:
            check_writable(output if nearest == self.path else nearest / ".search")
        # Listed before the identity is looked for, since another worker may be starting the search just now.
        taken = [path for path in (*outputs, *self.state.glob("[!.]*")) if path.exists()]
        if self._identity.exists():
            earlier, now = read_json(self._identity), json.loads(json.dumps(identity))
            if differing := [part for part in now if earlier.get(part) != now[part]]:
                raise InputError(
                    f"{self.path} holds a search that differs from this one in its {' and '.join(differing)}. "
                    "Repeat that search's command to resume it, or choose another folder."
                )
        elif taken or self.state.is_file():
            raise InputError(f"{(*taken, self.state)[0]} is not from a search, and is in the way. Use another folder.")

    @contextmanager
    def opened(self, identity: dict[str, Any], alone_in_charge: bool) -> Iterator[None]:
        self.state.mkdir(parents=True, exist_ok=True)
        with (self.state / ".lock").open("a") as lock:
            try:
                if alone_in_charge:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another search is running in {self.path}. Wait, or use another folder.") from None
            self.check(identity)
            write_json(self._identity, identity)
            yield

    def results(self) -> list[TrialResult]:
        """The finished trials, best first."""
        return ranked([TrialResult(**read_json(path)) for path in self.state.glob("result-*.json")])

    def result(self, number: int) -> TrialResult | None:
        return next((result for result in self.results() if result.number == number), None)

    def add(self, result: TrialResult, weights: bytes | None) -> None:
        """Keeps `weights` only for as long as no trial is better."""
        if weights and ranked([*self.results(), result])[0] is result:
            write_bytes(self.weights_of(result), weights)
        write_json(self.state / f"result-{result.number}.json", asdict(result))
        for beaten in self.results()[1:]:
            self.weights_of(beaten).unlink(missing_ok=True)

    def weights_of(self, result: TrialResult) -> Path:
        return self.state / f"weights-{result.number}.npz"


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content).encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it, or search in another folder.") from error
