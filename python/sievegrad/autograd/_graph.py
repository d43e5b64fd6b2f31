"""A view of the recorded steps, for `grad_fn`."""

from collections.abc import Callable

_Edges = tuple[tuple["Node | None", int], ...]


class Node:
    """One recorded step. An operation may take several, and their names are not PyTorch's."""

    def __init__(self, name: str, address: int, inputs: Callable[[], _Edges]) -> None:
        self._name, self._address, self._inputs = name, address, inputs

    def name(self) -> str:
        """Such as "mul", or "accumulate" for a leaf."""
        return self._name

    @property
    def next_functions(self) -> _Edges:
        """For each input, the step that made it, or None, and which of its outputs it is."""
        return self._inputs()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __repr__(self) -> str:
        return f"<backward of {self._name}>"
