"""Altered copies of texts, which show a student how its teacher answers around the real ones."""

import re

import numpy as np

from keras_mvn.data.columns import UNSPACED

# A word with the space before it, or one character of a script that has no spaces.
WORD = re.compile(rf"\s*(?:[{UNSPACED}]|[^\s{UNSPACED}]+)")
DROPPED, REPLACED = 0.15, 0.1


def altered_copies(texts: list[str], random: np.random.Generator) -> list[str]:
    """One for each text. Half end as another text does, and all have words dropped or replaced by other texts'."""
    split = [WORD.findall(f" {text}") or [""] for text in texts]
    pool = [word for words in split for word in words]
    copies = []
    for words, other in zip(split, random.permutation(len(split)), strict=True):
        if random.random() < 0.5:
            share = random.uniform(0.2, 0.8)
            words = words[: round(share * len(words))] + split[other][round(share * len(split[other])) :]
        draws, stand_ins = random.random(len(words)), random.integers(len(pool), size=len(words))
        kept = [
            pool[s] if d < DROPPED + REPLACED else w
            for w, d, s in zip(words, draws, stand_ins, strict=True)
            if d >= DROPPED
        ]
        copies.append("".join(kept or words).strip())
    return copies
