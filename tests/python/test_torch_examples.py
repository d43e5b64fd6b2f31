import numpy as np
from test_examples import numbers_printed

import sievegrad as sg


def test_rigl_finds_what_a_fixed_pattern_cannot():
    fixed, rewired = numbers_printed("torch_rigl.py")
    assert rewired < fixed / 50


def test_attention_classifies_nodes_by_their_neighbours(tmp_path):
    random = np.random.default_rng(0)
    labels = np.arange(90) % 3
    linked = (labels[:, None] == labels) & (random.random((90, 90)) < 0.2) & ~np.eye(90, dtype=bool)
    # Most nodes show nothing of their class.
    features = np.eye(4)[np.where(random.random(90) < 0.4, labels, 3)]
    for name, matrix in ("adjacency", linked | linked.T), ("features", features):
        sg.io.write_matrix(tmp_path / f"{name}.mtx", sg.tensor(1.0 * matrix).to_sparse_csr())
    for name, numbers in ("labels", labels), ("train", range(45)), ("test", range(45, 90)):
        np.savetxt(tmp_path / f"{name}.txt", numbers, "%d")
    (accuracy,) = numbers_printed("torch_message_passing.py", tmp_path, "--epochs=60")
    assert accuracy > 0.9
