"""Writes the word vectors of spaCy's `en_core_web_lg` (CC0) as a file for `--vectors`. They stand in for GloVe's.

micromamba create --yes --prefix build/spacy --channel conda-forge spacy-model-en_core_web_lg spacy-lookups-data
build/spacy/bin/python benchmarks/word_vectors.py build/words.vec
"""

import argparse
import math
from pathlib import Path

import spacy
from spacy.lookups import load_lookups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    vocabulary = spacy.load("en_core_web_lg").vocab
    table, log_frequencies = vocabulary.vectors, load_lookups("en", ["lexeme_prob"]).get_table("lexeme_prob")

    # As in GloVe's file, the commonest words come first. Case is ignored, so a word keeps its commonest form.
    rows: dict[str, int] = {}
    for key in sorted(table.key2row, key=lambda key: -log_frequencies.get(key, -math.inf)):
        word = vocabulary.strings[key].lower()
        if word.split() == [word]:
            rows.setdefault(word, table.key2row[key])

    numbers = " %.4g" * table.shape[1]
    with output.open("w", encoding="utf-8") as file:
        print(len(rows), table.shape[1], file=file)
        for word, row in rows.items():
            print(word + numbers % tuple(table.data[row].tolist()), file=file)


if __name__ == "__main__":
    main()
