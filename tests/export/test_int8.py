import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.export.graph.int8 import Int8Table
from keras_mvn.export.graph.serving_graph import TextModelGraph


def test_rows_and_columns_of_any_size_keep_their_precision():
    random = np.random.default_rng(0)
    values = random.uniform(0.5, 1, (50, 4)) * np.logspace(-3, 1, 50)[:, None] * [1e-4, -1, 300, 0]
    values[0] = 0
    read = Int8Table(values.astype("float32")).sparse_read(tf.range(50))
    np.testing.assert_allclose(read, values, rtol=0.02, atol=0)


def test_tables_shrink_to_a_third_and_the_model_is_left_alone(trained, tickets):
    texts, model = tickets.text.tolist(), trained.keras_model
    small, full = TextModelGraph(model, int8=True), TextModelGraph(model)

    def table_bytes(graph):
        rows = (model.network.vocabulary_size, model.ngrams.table.shape[0])
        return sum(weight.numpy().nbytes for weight in graph.traced.variables if weight.shape[0] in rows)

    assert table_bytes(small) <= table_bytes(full) / 3
    np.testing.assert_allclose(full.probabilities(texts), trained.predict_proba(texts), atol=1e-5)
    assert small.probabilities(texts) == pytest.approx(full.probabilities(texts), abs=0.05)
