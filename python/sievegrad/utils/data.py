"""Batches of examples."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sievegrad import _core, _creation, _errors
from sievegrad._core import Tensor
from sievegrad._random import Generator
from sievegrad.distributed import Communicator

__all__ = ["DataLoader", "Dataset", "TensorDataset"]


class Dataset:
    """Examples by number: define `__len__` and `__getitem__`."""

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError


class TensorDataset(Dataset):
    """The rows of tensors with equally many."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({len(tensor) for tensor in tensors}) > 1:
            lengths = [len(tensor) for tensor in tensors]
            raise _errors.ShapeError(f"TensorDataset: the lengths {lengths} must all be equal.")
        self.tensors = tuple(tensor.contiguous() for tensor in tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)


def _exact_batch(numbers: list[Any]) -> Tensor:
    """Python's floats are float64, and its integers int64."""
    batch = np.array(numbers)
    for given, held in zip(numbers, batch.tolist(), strict=True):
        is_whole = isinstance(given, int | np.integer)
        if is_whole and not (int(given) == held and -(2**63) <= int(given) < 2**63):
            raise _errors.ValueError(
                f"DataLoader: a batch of {batch.dtype} cannot hold {given} exactly. "
                "Convert it in the dataset, or pass a collate_fn."
            )
    return _creation.as_tensor(batch)


def _collate(examples: list[Any], count: int) -> Any:
    """With a `count` of 0, the one example only gives the shapes."""
    first = examples[0]
    if isinstance(first, str | bytes):
        return examples[:count]
    if isinstance(first, tuple | list):
        columns = [_collate(list(column), count) for column in zip(*examples, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    if isinstance(first, Mapping):
        if any(example.keys() != first.keys() for example in examples):
            raise _errors.ValueError(
                f"DataLoader: not every example has just the keys {list(first)}. Pass a collate_fn."
            )
        return {key: _collate([example[key] for example in examples], count) for key in first}
    if all(isinstance(example, int | float | np.number | np.bool_) for example in examples):
        batch = _exact_batch(examples)
    else:
        batch = _core.stack(
            [
                _exact_batch([each])[0] if isinstance(each, float) else _creation.as_tensor(each)
                for each in examples
            ]
        )
    return batch if count else batch[:0]


class DataLoader:
    """Iterates over batches of a dataset, in a new order for each pass if `shuffle` is set.

    Python floats are collated as float64, and integers as int64.
    With a `communicator`, `batch_size` counts the examples of all ranks, and this one gets its part
    of each batch, which may be empty. The order is rank 0's.

    Note:
        - The tensors of a `TensorDataset` may be sparse. A batch of CSR or COO rows costs what
          those rows store.
        - With a `communicator`, every rank must start each pass, and `generator` is refused.
    """

    generator: Generator | None = None  # For pickles that do not hold it.

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        drop_last: bool = False,
        communicator: Communicator | None = None,
        generator: Generator | None = None,
    ) -> None:
        if batch_size < 1:
            raise _errors.ValueError(
                f"DataLoader: batch_size is {batch_size}, but must be at least 1."
            )
        if generator is not None and communicator is not None:
            raise _errors.ValueError(
                "DataLoader: the ranks take their order from rank 0's global generator. Leave "
                "generator out, and call manual_seed."
            )
        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.collate_fn = collate_fn
        self.drop_last = drop_last
        self.communicator = communicator
        self.generator = generator

    def __len__(self) -> int:
        return (
            len(self.dataset) + (0 if self.drop_last else self.batch_size - 1)
        ) // self.batch_size

    def __iter__(self) -> Iterator[Any]:
        dataset = self.dataset
        if type(dataset) is TensorDataset and self.collate_fn is None:
            return self._rows_of(dataset.tensors)
        numbers = self._rows_of((_core.arange(len(dataset)),))
        return (self._batch_of([dataset[i] for i in batch.tolist()]) for (batch,) in numbers)

    def _batch_of(self, examples: list[Any]) -> Any:
        if self.collate_fn:
            return self.collate_fn(examples)
        return _collate(examples or [self.dataset[0]], len(examples))

    def _rows_of(self, tensors: tuple[Tensor, ...]) -> Iterator[Any]:
        settings = self.batch_size, self.shuffle, self.drop_last, self.communicator
        batches = _core._drawing_from(self.generator, lambda: _core._batches(tensors, *settings))
        return iter(batches, None)
