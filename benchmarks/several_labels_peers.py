"""One-against-the-rest TF-IDF and fastText on a split from real_work.py. Prints one JSON line for each.

Each gets the threshold that is best on held-out training rows, always gives a label, and is then fitted to all rows.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import fasttext
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC


def tf_idf(texts, truth, new):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, letters), OneVsRestClassifier(LinearSVC())).fit(texts, truth)
    return np.where(truth.any(axis=0), model.decision_function(new), -9)


def fast_text(texts, truth, new):
    def clean(text):
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    with tempfile.NamedTemporaryFile("w") as file:
        for text, row in zip(texts, truth, strict=True):
            print(*(f"__label__{place}" for place in np.flatnonzero(row)), clean(text), file=file, flush=True)
        model = fasttext.train_supervised(file.name, lr=0.2, epoch=300, dim=50, loss="ova", thread=1, verbose=0)
    scores = np.zeros((len(new), truth.shape[1]))
    for row, labels, chances in zip(scores, *model.predict(list(map(clean, new)), k=-1), strict=True):
        row[[int(label.removeprefix("__label__")) for label in labels]] = chances
    return scores


def chosen(scores, threshold):
    return (scores >= threshold) | (np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None])


def main():
    split, binarizer = json.loads(Path(sys.argv[1]).read_text()), MultiLabelBinarizer()
    texts, truth = split["training"][0], binarizer.fit_transform(split["training"][1])
    held = len(texts) * 15 // 100
    for name, peer in {"Word + character SVM": tf_idf, "fastText": fast_text}.items():
        scores, candidates = peer(texts[held:], truth[held:], texts[:held]), np.linspace(-1, 1, 101)
        sets = (chosen(scores, threshold) for threshold in candidates)
        threshold = candidates[np.argmax([(each * truth[:held]).sum() / (each + truth[:held]).sum() for each in sets])]
        scores = peer(texts, truth, split["test"])
        likeliest = binarizer.classes_[scores.argmax(axis=1)].tolist()
        print(
            json.dumps(
                {"name": name, "sets": binarizer.inverse_transform(chosen(scores, threshold)), "likeliest": likeliest}
            )
        )


if __name__ == "__main__":
    main()
