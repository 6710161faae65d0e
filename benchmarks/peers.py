"""Trains one of the classifiers that a user might choose instead, scores it, and times it on one thread in each turn.

It runs in the environment of peers-requirements.txt. Every speed starts from raw strings and ends with labels.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from labelled import read_labelled, sample
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.svm import LinearSVC
from turns import answer_turns, keep_to_cores, texts_per_second

Predict = Callable[[list[str]], Sequence[str]]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
INT8_MINILM = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
TOKENS_IN_A_BATCH = 512  # Small batches of equal length stay in the processor's cache.
# Words, and any other character alone. Chinese and Japanese have no spaces, so their characters stand alone too.
TOKEN = re.compile(r"[^\W\u3040-\u30ff\u4e00-\u9fff]+|\S")
FASTTEXT_LABEL = "__label__"
LEAST_FASTTEXT_UPDATES = 100_000  # A small set needs more epochs to converge.
AUTOTUNED = "lr", "dim", "epoch", "wordNgrams", "minn", "maxn", "bucket"
VALIDATION_SHARE = 0.15


def tf_idf(least_texts: int) -> FeatureUnion:
    """Word and character n-grams. A character n-gram must occur in `least_texts`."""
    return make_union(
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
        TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 5), analyzer="char_wb", min_df=least_texts),
    )


def svm(rows: pd.DataFrame) -> Predict:
    return make_pipeline(tf_idf(least_texts=2), LinearSVC(C=0.5)).fit(rows.text, rows.label).predict


def tokenized(text: str) -> str:
    return " ".join(TOKEN.findall(text.lower()))


def untokenized(text: str) -> str:
    return text.lower().replace("\n", " ")


def train_fasttext(lines: Iterable[str], **settings: object):
    import fasttext

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lines").write_text("".join(lines), encoding="utf-8")
        return fasttext.train_supervised(f"{folder}/lines", **{"thread": 1, "verbose": 0, **settings})


def fasttext_line(text: str, *class_numbers: int) -> str:
    return " ".join([*(f"{FASTTEXT_LABEL}{number}" for number in class_numbers), text]) + "\n"


def _fasttext_lines(rows: pd.DataFrame, prepare: Callable[[str], str]) -> list[str]:
    """Labels become numbers, as they may hold spaces."""
    return list(map(fasttext_line, map(prepare, rows.text), np.unique(rows.label, return_inverse=True)[1], strict=True))


def fasttext_bigrams(rows: pd.DataFrame, prepare: Callable[[str], str] = tokenized, **settings: object) -> Predict:
    epochs = 5 if len(rows) > 100_000 else max(25, LEAST_FASTTEXT_UPDATES // len(rows))
    settings = {"wordNgrams": 2, "lr": 0.5, "epoch": epochs, **settings}
    model = train_fasttext(_fasttext_lines(rows, prepare), **settings)
    names = {f"{FASTTEXT_LABEL}{number}": name for number, name in enumerate(np.unique(rows.label))}
    return lambda texts: [names[best] for (best,) in model.predict(list(map(prepare, texts)))[0]]


def fasttext_autotune(rows: pd.DataFrame, seconds: int, threads: int) -> Predict:
    """Like `keras-mvn tune`, it ends by training the winner on all rows."""
    lines = _fasttext_lines(rows, tokenized)
    training, validation = train_test_split(lines, test_size=VALIDATION_SHARE, stratify=rows.label, random_state=0)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(*validation, sep="", end="", file=file, flush=True)
        search = {"autotuneValidationFile": file.name, "autotuneDuration": seconds, "thread": threads}
        best = train_fasttext(training, **search).f.getArgs()
    return fasttext_bigrams(rows, thread=threads, **{name: getattr(best, name) for name in AUTOTUNED})


def minilm(rows: pd.DataFrame) -> Predict:
    """Logistic regression on int8 sentence vectors. The published tokeniser reads 128 tokens of a text."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(*INT8_MINILM), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()

    def embed(texts: list[str]) -> np.ndarray:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        lengths = np.array(list(map(len, tokens)))
        longest_first, sums, start = np.argsort(-lengths, kind="stable"), [], 0
        while start < len(texts):
            width = lengths[longest_first[start]]
            batch = longest_first[start : start + TOKENS_IN_A_BATCH // width]
            mask = np.arange(width) < lengths[batch, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = [token for place in batch for token in tokens[place]]
            inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}
            sums.append((mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])[:, 0])
            start += len(batch)
        vectors = np.concatenate(sums)[np.argsort(longest_first)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    regression = LogisticRegression(alpha=1 / 30, max_iter=300).fit(embed(rows.text.tolist()), rows.label)
    return lambda texts: regression.predict(embed(texts))


def model2vec(rows: pd.DataFrame, distilled: Path) -> Predict:
    """The library's own classifier with its defaults, which also trains the token vectors."""
    from model2vec import StaticModel
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    if not distilled.exists():
        unfinished = distilled.with_suffix(".unfinished")
        distill(MINILM, device="cpu").save_pretrained(unfinished)
        unfinished.rename(distilled)
    classifier = StaticModelForClassification.from_static_model(model=StaticModel.from_pretrained(distilled))
    classifier.fit(rows.text.tolist(), rows.label.tolist(), device="cpu")
    return classifier.to_pipeline().predict


def setfit(rows: pd.DataFrame, steps: int) -> Predict:
    """The library's defaults, on MiniLM and for a fixed number of steps, each of 16 pairs of texts."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MINILM, device="cpu")
    data = Dataset.from_dict({"text": rows.text.tolist(), "label": rows.label.tolist()})
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, max_steps=steps, save_strategy="no", report_to="none")
        Trainer(model, arguments, train_dataset=data).train()
    return model.predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer")
    parser.add_argument("training", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--timed", type=Path, help="The texts to time. By default, the test texts.")
    parser.add_argument("--rows", type=int, help="Train on a seeded sample of at most this many.")
    parser.add_argument("--distilled", type=Path, default=Path("build/benchmarks/model2vec"), help="Made if missing.")
    parser.add_argument("--steps", type=int, default=150, help="SetFit's training steps.")
    parser.add_argument("--seconds", type=int, default=300, help="Autotune's time.")
    parser.add_argument("--threads", type=int, default=1, help="Autotune's threads.")
    args = parser.parse_args()
    peers = {
        "svm": svm,
        "fasttext": fasttext_bigrams,
        "fasttext_bare": partial(fasttext_bigrams, prepare=untokenized),
        "fasttext_autotune": partial(fasttext_autotune, seconds=args.seconds, threads=args.threads),
        "minilm": minilm,
        "model2vec": partial(model2vec, distilled=args.distilled),
        "setfit": partial(setfit, steps=args.steps),
    }
    if args.peer not in peers:
        parser.error(f"The peer must be one of {', '.join(peers)}, got {args.peer!r}.")
    rows, test = sample(read_labelled(args.training), args.rows), read_labelled(args.test)
    started = time.perf_counter()
    predict = peers[args.peer](rows)
    seconds = time.perf_counter() - started
    accuracy = 100 * (test.label == list(predict(test.text.tolist()))).mean()

    texts = read_labelled(args.timed or args.test).text.tolist()
    keep_to_cores(1)  # Only now, so that several peers can train at once.
    facts = {"accuracy": accuracy, "training_rows": len(rows), "training_seconds": seconds}
    answer_turns(lambda: {"speed": texts_per_second(lambda: predict(texts), len(texts))}, **facts)


if __name__ == "__main__":
    main()
