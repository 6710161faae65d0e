"""Finds texts that repeat each other: a reply that quotes a ticket, a forwarded copy, a filled-in template.

Texts are given as the ids of their words or tokens end to end, with each text's length. Time and memory grow in step
with the number of words.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# A run of this many tokens that an earlier text has too is taken for a quotation.
QUOTATION_LENGTH = 6
QUOTE_MARK = ">"
# Two texts are compared by their shingles: here, their pairs of adjacent words.
SHINGLE_LENGTH = 2
MOST_SHINGLES = 8_000_000  # Beyond this many, the same random part of them stands for all.
# A shingle in over this fraction of the texts, across labels, is a stock phrase or a footer and links nothing.
BOILERPLATE_FRACTION, FEWEST_BOILERPLATE_TEXTS, ONE_LABEL = 0.01, 10, 0.9
# Each text is compared with a few of the others that have its rarest shingles.
RARE_SHINGLES, NEIGHBOURS = 3, 3
# The shingles that two texts need in common: if one is wholly in the other, if half of it is, and in any case.
# Texts of one length, as templates give, need only the first number.
FEWEST_IF_WHOLE, FEWEST_IF_HALF, ALWAYS_ENOUGH = 4, 7, 25
PREFIX_WORDS = 2  # As in "Fwd: Re:". A text that is another with this many more words is a copy, however short.
PAIRS_AT_ONCE = 50_000


def is_quoted(ids: np.ndarray, lengths: np.ndarray, is_quote_mark: np.ndarray) -> np.ndarray:
    """Whether each id is part of a passage that came earlier. Quote marks within a passage do not interrupt it.

    >>> ids = np.array([1, 2, 3, 4, 5, 6, 9, 1, 2, 3, 0, 4, 5, 6])
    >>> is_quoted(ids, np.array([6, 8]), ids == 0).astype(int).tolist()
    [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1]
    """
    places = np.flatnonzero(~is_quote_mark)
    lengths = np.diff(np.searchsorted(places, lengths.cumsum()), prepend=0)
    hashes, starts = _hash_runs(ids[places], lengths, QUOTATION_LENGTH)
    repeats = np.delete(starts, np.unique(hashes, return_index=True)[1])
    changes = np.zeros(len(ids) + 1, np.int8)
    changes[places[repeats]] += 1
    changes[places[repeats + QUOTATION_LENGTH - 1] + 1] -= 1
    return changes.cumsum(dtype=np.int8)[:-1] > 0


def count_texts(items: np.ndarray, size: int, families: np.ndarray, quoted: np.ndarray) -> np.ndarray:
    """For each of `size` words or pairs, how many texts have it of their own accord.

    The arrays have an entry for each occurrence: its item, its text's family, and whether it is in a quotation.
    """

    def families_with(kept: np.ndarray | slice) -> np.ndarray:
        cells = families[kept], items[kept]
        return sparse.csr_matrix((np.ones(len(cells[0]), bool), cells), (families.max(initial=0) + 1, size)).getnnz(0)

    anywhere = families_with(slice(None))
    # What this many unrelated texts repeat is a stock phrase, and no secret.
    return np.where(anywhere > FEWEST_BOILERPLATE_TEXTS, anywhere, families_with(~quoted))


def find_families(
    ids: np.ndarray, lengths: np.ndarray, fingerprints: np.ndarray, targets: sparse.csr_matrix
) -> np.ndarray:
    """A key for each text, which near copies have in common: the lowest of their fingerprints.

    `targets` has a row for each text, with a 1 for each of its labels. A family that would hold most of a class is how
    that class is usually worded, so its texts stay apart.
    """
    distinct, first, text_of_row = np.unique(fingerprints, return_index=True, return_inverse=True)
    shingles = _shingle_matrix(ids, lengths)[first]
    links = _links(shingles, _is_boilerplate(shingles, targets[first]))
    count, family = connected_components(links, directed=False)

    members = sparse.csr_matrix((np.ones(len(first)), (family, np.arange(len(first)))), (count, len(first)))
    class_sizes = np.asarray(targets[first].sum(axis=0))[0]
    largest_part = (members @ targets[first] @ sparse.diags(1 / class_sizes.clip(min=1))).max(axis=1).toarray()[:, 0]
    is_wording = (largest_part > 0.5) & (np.bincount(family) > FEWEST_BOILERPLATE_TEXTS)
    lowest = distinct[np.unique(family, return_index=True)[1]]
    return np.where(is_wording[family], distinct, lowest[family])[text_of_row]


def _hash_runs(ids: np.ndarray, lengths: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each run of `width` ids within one text, and where the run starts."""
    count = max(len(ids) - width + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for offset in range(width):
        hashes += ids[offset : offset + count].astype(np.uint32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    text = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    starts = np.flatnonzero(text[:count] == text[width - 1 :])
    return hashes[starts], starts


def _shingle_matrix(ids: np.ndarray, lengths: np.ndarray) -> sparse.csr_matrix:
    """A row for each text, with a 1 for each of its shingles."""
    hashes, starts = _hash_runs(ids, lengths, SHINGLE_LENGTH)
    kept = hashes % np.uint64(len(hashes) // MOST_SHINGLES + 1) == 0
    distinct, columns = np.unique(hashes[kept], return_inverse=True)
    cells = np.searchsorted(lengths.cumsum(), starts[kept], "right"), columns
    return sparse.csr_matrix((np.ones(len(columns), bool), cells), (len(lengths), len(distinct))).astype(np.float32)


def _is_boilerplate(shingles: sparse.csr_matrix, targets: sparse.csr_matrix) -> np.ndarray:
    texts_with, texts = shingles.getnnz(axis=0), shingles.shape[0]
    common = texts_with > max(FEWEST_BOILERPLATE_TEXTS, BOILERPLATE_FRACTION * texts)
    having = shingles[:, common].T
    commonest_label = (having @ targets).max(axis=1).toarray()[:, 0] if common.any() else 0
    is_mixed = commonest_label <= ONE_LABEL * (having @ (targets.getnnz(axis=1) > 0))
    common[common] = is_mixed | (texts_with[common] > texts / 2)
    return common


def _links(shingles: sparse.csr_matrix, is_boilerplate: np.ndarray) -> sparse.coo_matrix:
    """A 1 for each pair of texts that are near copies."""
    one, other = _candidates(shingles)
    both = (
        shingles[one[at : at + PAIRS_AT_ONCE]].multiply(shingles[other[at : at + PAIRS_AT_ONCE]])
        for at in range(0, len(one) + 1, PAIRS_AT_ONCE)
    )
    counted = np.stack([np.ones(len(is_boilerplate)), ~is_boilerplate], axis=1).astype(np.float32)
    shared, own_shared = np.concatenate([part @ counted for part in both]).T
    sizes, own_sizes = (shingles @ counted).T
    shorter, extra = np.minimum(sizes[one], sizes[other]), np.abs(sizes[one] - sizes[other])
    own_shorter = np.minimum(own_sizes[one], own_sizes[other])
    own_extra = np.where(own_shared > 0, np.abs(own_sizes[one] - own_sizes[other]), extra)
    has_prefix = (shared == shorter) & (own_extra <= PREFIX_WORDS)
    # A text's first and last shingles may reach into a greeting or a footer that the other lacks.
    is_inside = (own_shared >= FEWEST_IF_WHOLE) & (own_shared >= own_shorter - 1)
    overlaps = (2 * own_shared >= own_shorter) & (own_shared >= np.where(extra, FEWEST_IF_HALF, FEWEST_IF_WHOLE))
    linked = has_prefix | is_inside | overlaps | (own_shared >= ALWAYS_ENOUGH)
    return sparse.coo_matrix((np.ones(linked.sum()), (one[linked], other[linked])), (len(sizes), len(sizes)))


def _candidates(shingles: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of texts that are worth comparing."""
    sizes, texts_with = shingles.getnnz(axis=1), shingles.getnnz(axis=0)
    by_size, shared = np.argsort(sizes, kind="stable"), np.flatnonzero(texts_with > 1)
    # With rows in order of size and columns in order of rarity, a row starts with its rarest shingles, and its
    # neighbours in a column are the texts that are nearest to it in size.
    by_text = shingles[by_size][:, shared[np.argsort(texts_with[shared], kind="stable")]].sorted_indices()
    is_rare = np.arange(by_text.nnz) - by_text.indptr[:-1].repeat(np.diff(by_text.indptr)) < RARE_SHINGLES
    by_text.data = 1 + is_rare
    by_shingle = by_text.tocsc()
    cells = np.flatnonzero(by_shingle.data > 1)
    column = np.searchsorted(by_shingle.indptr, cells, "right") - 1
    start, size = by_shingle.indptr[column], np.diff(by_shingle.indptr)[column]
    one = by_shingle.indices[cells].astype(np.int64)
    others = by_shingle.indices[start + (cells - start + np.arange(1, NEIGHBOURS + 1)[:, None]) % size]
    pairs = np.unique((np.minimum(one, others) * len(sizes) + np.maximum(one, others))[one != others])
    return by_size[pairs // len(sizes)], by_size[pairs % len(sizes)]
