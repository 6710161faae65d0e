"""The bytes and the text of a file or of standard input, gzipped or not."""

import codecs
import gzip
import io
import logging
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from keras_mvn.data import limits
from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

SAMPLE_BYTES = 2**16
# What spreadsheets and editors save. Leaving out the rare code pages makes short files much safer to detect.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "koi8-r", "cp874"),
    *(f"cp{page}" for page in range(1250, 1258)),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
)


class Source:
    """Can be opened any number of times: a pipe is first copied to a temporary file."""

    def __init__(self, source: str | Path, encoding: str | None = None) -> None:
        self.name = "standard input" if str(source) == "-" else str(source)
        self.suffix = Path(str(source).lower().removesuffix(".gz")).suffix
        self._stated_encoding = encoding
        self._path = Path(source).absolute()
        try:
            if str(source) == "-":
                self._keep_copy(sys.stdin.buffer)
            elif not self._path.is_file():
                with self._path.open("rb") as pipe:
                    self._keep_copy(pipe)
            with self._path.open("rb") as file:
                self._gzipped = file.read(2) == b"\x1f\x8b"
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from error
        self._stat = self._path.stat()
        self.size = self._expanded_size() if self._gzipped else self._stat.st_size

    @contextmanager
    def binary(self) -> Iterator[Any]:
        """The bytes, unpacked. Refuses a file that has changed since it was first opened."""
        now = self._path.stat() if self._path.exists() else None
        if not now or (now.st_size, now.st_mtime_ns) != (self._stat.st_size, self._stat.st_mtime_ns):
            raise InputError(f"{self.name} changed while it was in use. Run again, on a copy if need be.")
        try:
            with gzip.open(self._path) if self._gzipped else self._path.open("rb") as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name} is a damaged or incomplete gzip file. Copy or compress it again.") from error

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        """The decoded text. `newline` is as for `open`."""
        # Stating the encoding of a file with a few cut characters accepts their loss; stating a wrong one does not.
        tolerant = self._stated_encoding and self.encoding == "utf-8-sig" and self._is_mostly_utf8
        errors = "replace" if tolerant else "strict"
        try:
            with self.binary() as file, io.TextIOWrapper(file, self.encoding, errors, newline) as text:
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self.encoding.removesuffix('-sig')} text throughout. Save it as UTF-8, or pass "
                "--encoding. If it is UTF-8 with a few cut characters, --encoding utf-8 reads those as \ufffd."
            ) from error

    @cached_property
    def encoding(self) -> str:
        """The stated encoding, or else the detected one."""
        encoding = self._stated_encoding or ("utf-8" if self._is_mostly_utf8 else self._detect_encoding())
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding

    def check_loadable(self, size: int) -> None:
        """For formats that are parsed whole."""
        if size > limits.MAX_LOADED_BYTES:
            raise InputError(
                f"{self.name} holds {size:,} bytes; the limit for its format is {limits.MAX_LOADED_BYTES:,}. "
                "Save it as CSV, JSON Lines or Parquet."
            )

    def _sample(self) -> bytes:
        with self.binary() as file:
            # Plain ASCII says nothing about the encoding, however much of it comes first.
            blocks = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES), b"")
            return next((block for block in blocks if not block.isascii() or b"\0" in block), b"")

    @cached_property
    def _is_mostly_utf8(self) -> bool:
        """chardet has no tolerance: one cut character makes it choose a code page that garbles every other row."""
        sample = self._sample()
        readable = sample.decode(errors="ignore")
        bad, accented = len(sample) - len(readable.encode()), len(readable) - len(readable.encode("ascii", "ignore"))
        return b"\0" not in sample and 2 * bad <= accented

    def _detect_encoding(self) -> str:
        import chardet

        encoding = chardet.detect(self._sample(), include_encodings=ENCODINGS)["encoding"] or "utf-8"
        if not encoding.lower().startswith("utf"):
            logger.warning("%s is not UTF-8; reading it as %s. If that is wrong, pass --encoding.", self.name, encoding)
        return encoding

    def _keep_copy(self, pipe: BinaryIO) -> None:
        with full_disk_reported(tempfile.gettempdir()), tempfile.NamedTemporaryFile(delete=False) as copy:
            self._path = Path(copy.name)
            weakref.finalize(self, self._path.unlink, missing_ok=True)
            shutil.copyfileobj(pipe, copy)

    def _expanded_size(self) -> int:
        # The size in a gzip trailer wraps around; reading through also finds damage before any slow work.
        limit = max(limits.MAX_LOADED_BYTES, limits.MAX_EXPANSION * self._stat.st_size)
        with self.binary() as file:
            while file.read(2**20):
                if file.tell() > limit:
                    raise InputError(f"{self.name} expands to over {limit:,} bytes. If that is meant, unpack it first.")
            return file.tell()
