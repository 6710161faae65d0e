"""One-against-the-rest TF-IDF and fastText on a split from real_work.py. Prints one JSON line for each.

Each gets the threshold that is best on held-out training rows, always gives a label, and is then fitted to all rows.
"""

import json
import sys
from pathlib import Path

import numpy as np
from peers import FASTTEXT_LABEL, fasttext_line, tf_idf, tokenized, train_fasttext
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC


def svm(texts, truth, new):
    model = make_pipeline(tf_idf(least_texts=1), OneVsRestClassifier(LinearSVC())).fit(texts, truth)
    return np.where(truth.any(axis=0), model.decision_function(new), -9)


def fast_text(texts, truth, new):
    lines = (fasttext_line(tokenized(text), *np.flatnonzero(row)) for text, row in zip(texts, truth, strict=True))
    model = train_fasttext(lines, lr=0.2, epoch=300, dim=50, loss="ova")
    scores = np.zeros((len(new), truth.shape[1]))
    for row, text in zip(scores, new, strict=True):
        # Under NumPy 2, `model.predict` gives every label the first one's probability.
        for chance, label in model.f.predict(fasttext_line(tokenized(text)), -1, 0.0, "strict"):
            row[int(label.removeprefix(FASTTEXT_LABEL))] = chance
    return scores


def chosen(scores, threshold):
    return (scores >= threshold) | (np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None])


def main():
    split, binarizer = json.loads(Path(sys.argv[1]).read_text()), MultiLabelBinarizer()
    texts, truth = split["training"][0], binarizer.fit_transform(split["training"][1])
    held = len(texts) * 15 // 100
    for name, peer in {"Word + character SVM": svm, "fastText": fast_text}.items():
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
