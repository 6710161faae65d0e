"""Altered copies of texts, which show a student how its teacher answers around the real ones."""

import re
import string

import numpy as np

from keras_mvn.data.columns import UNSPACED

# A word with the space before it, or one character of a script that has no spaces.
WORD = re.compile(rf"\s*(?:[{UNSPACED}]|[^\s{UNSPACED}]+)")
AROUND_A_WORD = string.punctuation + string.whitespace
REPLACED, NEIGHBOURS = 0.3, 20


class Alterer:
    """Replaces words by those with the nearest vectors, so that a student meets words that its own texts lack."""

    def __init__(self, tokens: list[str], vectors: np.ndarray, seed: int) -> None:
        from sklearn.preprocessing import normalize

        self._words = [token for token in tokens if token.isalpha()]
        self._vectors = normalize(vectors)[[token.isalpha() for token in tokens]]
        self._places = {word: place for place, word in enumerate(self._words)} if len(self._words) > 1 else {}
        self._neighbours: dict[str, np.ndarray] = {}
        self._random = np.random.default_rng(seed)

    def __call__(self, texts: list[str]) -> list[str]:
        """A copy of each text."""
        split = [WORD.findall(f" {text}") for text in texts]
        self._find_neighbours({word.strip(AROUND_A_WORD).lower() for words in split for word in words})
        return ["".join(map(self._altered, words)).strip() for words in split]

    def _altered(self, word: str) -> str:
        bare = word.strip(AROUND_A_WORD)
        if self._random.random() >= REPLACED or (near := self._neighbours.get(bare.lower())) is None:
            return word
        return word.replace(bare, self._words[near[self._random.integers(len(near))]])

    def _find_neighbours(self, words: set[str]) -> None:
        from sklearn.neighbors import NearestNeighbors

        if new := sorted(words & self._places.keys() - self._neighbours.keys()):
            index = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(self._words)), algorithm="brute")
            _, nearest = index.fit(self._vectors).kneighbors(self._vectors[[self._places[word] for word in new]])
            self._neighbours |= zip(new, nearest[:, 1:], strict=True)  # The nearest is the word itself.
