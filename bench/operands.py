"""What a layer step is given, and what it must return."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

BATCH, INPUTS, OUTPUTS = 256, 768, 3072
STACK_DEPTH = 4


class Layer:
    """Operands in files that every contender reads, and the results that it must give."""

    def __init__(
        self,
        folder: Path,
        sparsity: int,
        stored: NDArray[np.bool_] | None = None,
        batch: int = BATCH,
    ) -> None:
        random = np.random.default_rng(sparsity)
        outputs, inputs = (OUTPUTS, INPUTS) if stored is None else stored.shape
        x = random.standard_normal((batch, inputs), np.float32)
        dy = random.standard_normal((batch, outputs), np.float32)
        uniform = random.random((outputs, inputs)) >= sparsity / 100
        self.stored = uniform if stored is None else stored
        w = random.standard_normal((outputs, inputs), np.float32) * self.stored
        self.expected = {"y": x @ w.T, "dx": dy @ w, "dw": (dy.T @ x)[self.stored]}
        self.folder, self.x, self.w = folder, x, w
        folder.mkdir()
        for name, floats in {"x": x, "dy": dy, "w": w, "values": w[self.stored]}.items():
            floats.tofile(folder / name)
        np.array([batch, inputs, outputs], np.int32).tofile(folder / "sizes")
        np.array([0, *self.stored.sum(axis=1).cumsum()], np.int32).tofile(folder / "offsets")
        self.stored.nonzero()[1].astype(np.int32).tofile(folder / "indices")

    def take_result(self, name: str) -> NDArray[np.float32]:
        file = self.folder / f"result_{name}"
        result = np.fromfile(file, np.float32)
        file.unlink()
        return result

    def check(self, method: str) -> None:
        for name, expected in self.expected.items():
            result = self.take_result(name)
            if name == "dw" and result.size == self.stored.size:
                result = result[self.stored.ravel()]
            np.testing.assert_allclose(result, expected.ravel(), atol=2e-3, err_msg=method)


class Stack(Layer):
    """Layers with ReLU between them. The weight and its transpose take turns; the seed is `x`."""

    def __init__(self, folder: Path, sparsity: int) -> None:
        super().__init__(folder, sparsity)
        weights = [self.w, self.w.T] * (STACK_DEPTH // 2)
        inputs = [self.x]
        for w in weights[:-1]:
            inputs.append(np.maximum(inputs[-1] @ w.T, 0))
        dy = self.x
        for w, x in zip(weights[:0:-1], inputs[:0:-1], strict=True):
            dy = (dy @ w) * (x > 0)
        y = inputs[-1] @ weights[-1].T
        self.expected = {"y": y, "dx": dy @ self.w, "dw": (dy.T @ self.x)[self.stored]}

    def check(self, method: str) -> None:
        """By the norm, since rounding puts a few activations on the other side of zero."""
        for name, expected in self.expected.items():
            gap = np.linalg.norm(self.take_result(name) - expected.ravel())
            np.testing.assert_array_less(gap, 0.01 * np.linalg.norm(expected), err_msg=method)
