import numpy as np
import pytest
from scipy import sparse

from keras_mvn.layers import NgramBranch, SparseNgramBranch
from keras_mvn.layers.ngram_keys import adjacent_pairs


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("ids", [[[5, 6, 5, 0], [9, 6, 0, 0], [0, 0, 0, 0]], [[0]]])
def test_it_scores_as_the_dense_table_does(once, ids):
    keys, bias = [5, *adjacent_pairs([[5, 6]])[0]], np.array([0.5, 0, -1])
    table = sparse.csr_matrix([[0, 0, 0, 0], [1, 0, -2, 7], [0, 0, 0, 1], [0, 100, 0, 1]])
    dense, layer = NgramBranch(keys, 3, once), SparseNgramBranch(keys, 3, once, entries=table.nnz)
    dense.set_weights([table.toarray(), bias])
    layer.set_weights([table.data[:, None], bias, table.indices, table.indptr])
    np.testing.assert_allclose(layer(np.array(ids, "int32")), dense(np.array(ids, "int32")), rtol=1e-6)
