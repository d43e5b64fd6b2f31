"""Moving a layer, and all that is kept for each of its entries, to a new pattern."""

from collections.abc import Sequence
from typing import Any

import torch

import sievegrad as sg
from sievegrad.torch._layer import SparseLinear


class Following:
    """It checks everything when it is made, so that a refusal leaves every layer as it was."""

    def __init__(
        self, caller: str, layer: SparseLinear, optimizer: Any, averages: Sequence[SparseLinear]
    ) -> None:
        self._layers = [layer, *averages]
        for each in self._layers:
            each._refuse_if_captured(caller)
            pairs = zip(each._indices(), layer._indices(), strict=False)
            if each.values.shape != layer.values.shape or not all(
                x.to(y).equal(y) for x, y in pairs
            ):
                raise sg.ValueError(f"{caller}: its average has another pattern. Start that anew.")
        # Each tensor, with what a new entry starts from.
        self._tensors: list[tuple[torch.Tensor, float]] = [(x.values, 0) for x in self._layers]
        for key, x in optimizer.state.get(layer.values, {}).items():
            if not isinstance(x, torch.Tensor) or x.numel() <= 1:
                continue
            if x.ndim != layer.values.ndim or len(x) != len(layer.values) or x.itemsize < 2:
                raise sg.ValueError(
                    f"{caller}: the optimizer's {key!r} is not a number for each entry, and cannot "
                    "follow a new pattern. Use another optimizer."
                )
            # Rprop moves an entry by its step size, which cannot grow from 0.
            self._tensors.append((x, optimizer.defaults["lr"] if key == "step_size" else 0))

    def move_to(self, weight: sg.Tensor) -> None:
        old, shape = self._layers[0]._pattern(), self._layers[0].values.shape
        numbers = sg.arange(1, shape[0] + 1, device=old.device).reshape(-1, *[1] * (len(shape) - 1))
        kept = old.with_values(numbers.expand(shape)).sparse_mask(weight)
        sources = kept.flat_values().reshape(shape[0], -1)[:, 0].to_torch()
        with torch.no_grad():
            for x, start in self._tensors:
                x.copy_(torch.cat([torch.full_like(x[:1], start), x])[sources.to(x.device)])
        for layer in self._layers:
            layer._take_pattern(weight.to(str(layer.values.device)))
            layer.values.grad = None
