"""The sizes past which an input is refused, or treated otherwise."""

MAX_CLASSES = 10_000
# With more classes than this, the linear classifiers are fitted in ways that take less time and space.
MANY_CLASSES = 1000
MAX_TEXT_CHARACTERS = 1_000_000
# For the formats that are parsed whole (JSON, Excel), once expanded.
MAX_LOADED_BYTES = 2**30
# A gzipped file may expand to MAX_LOADED_BYTES or to this many times its size, whichever is more.
MAX_EXPANSION = 100
# A worksheet may span this many cells or MAX_EXPANSION times its filled ones, whichever is more.
MAX_SPARSE_CELLS = 4_000_000
