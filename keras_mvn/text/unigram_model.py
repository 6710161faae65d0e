"""Reading a SentencePiece model file, which is a protocol buffer."""

import struct
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

# Field numbers and piece types, from sentencepiece_model.proto.
_PIECES, _NORMALIZER, _CHARACTER_MAP = 1, 3, 2
_TEXT, _SCORE, _TYPE = 1, 2, 3
_NORMAL, _UNKNOWN = 1, 2


class UnigramModel(NamedTuple):
    """The log-probability of each ordinary piece, the unknown piece, and the compiled normalisation rules."""

    scores: dict[str, float]
    unknown: str
    character_map: bytes


def read_unigram_model(content: bytes) -> UnigramModel:
    scores, unknown, character_map = {}, "", b""
    for part in UnknownFieldSet(Empty.FromString(content)):
        if part.field_number == _NORMALIZER:
            character_map = _fields(part.data).get(_CHARACTER_MAP, b"")
        elif part.field_number == _PIECES:
            piece = _fields(part.data)
            if piece.get(_TYPE, _NORMAL) == _NORMAL:
                (scores[piece[_TEXT].decode()],) = struct.unpack("<f", struct.pack("<I", piece.get(_SCORE, 0)))
            elif piece[_TYPE] == _UNKNOWN:
                unknown = piece[_TEXT].decode()
    return UnigramModel(scores, unknown, character_map)


def _fields(message: bytes) -> dict[int, Any]:
    return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(message))}
