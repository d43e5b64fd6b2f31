"""Modules that hold a list or a dict of modules or parameters."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, Self, TypeVar

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.nn._layers import Linear, ReLU, SparseLinear
from sievegrad.nn._module import Module, Parameter

_Item = TypeVar("_Item")


class _Container(Module, Generic[_Item]):
    _registry = "_modules"

    @property
    def _items(self) -> dict[str, _Item]:
        items: dict[str, _Item] = vars(self)[self._registry]
        return items

    def _put(self, name: str, item: Any) -> None:
        if self._registry == "_modules":
            self.add_module(name, item)
        else:
            plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
            self.register_parameter(name, Parameter(item) if plain else item)

    def __len__(self) -> int:
        return len(self._items)


class _List(_Container[_Item]):
    def __init__(self, items: Iterable[Any] | None = None, /) -> None:
        super().__init__()
        self.extend(items or ())

    def _replace(self, items: list[_Item]) -> None:
        self._items.clear()
        self.extend(items)

    def append(self, item: Any, /) -> Self:
        """Adds an item at the end."""
        self._put(str(len(self)), item)
        return self

    def extend(self, items: Iterable[Any], /) -> Self:
        """Adds items at the end."""
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Any, /) -> None:
        """Adds an item before a position."""
        items = list(self.append(item))
        added = items.pop()
        items.insert(index, added)
        self._replace(items)

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._items.values())

    def _sliced(self, names: list[str]) -> Module:
        kind = ModuleList if self._registry == "_modules" else ParameterList
        return kind(self._items[name] for name in names)

    def __getitem__(self, index: int | slice) -> Any:
        names = list(self._items)
        return self._sliced(names[index]) if isinstance(index, slice) else self._items[names[index]]

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(list(self._items)[index], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._replace(items)


class _Dict(_Container[_Item]):
    def __init__(
        self, items: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None, /
    ) -> None:
        super().__init__()
        self.update(items or ())

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        """Adds or replaces items."""
        for name, item in dict(items).items():
            self[name] = item

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._items.keys()

    def values(self) -> ValuesView[_Item]:
        """The items."""
        return self._items.values()

    def items(self) -> ItemsView[str, _Item]:
        """Names and items."""
        return self._items.items()

    def pop(self, key: str) -> _Item:
        """Removes and returns an item."""
        return self._items.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: str) -> bool:
        return key in self._items

    def __getitem__(self, key: str) -> _Item:
        return self._items[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._items[key]


class ModuleList(_List[Module]):
    """A list of modules."""


class ModuleDict(_Dict[Module]):
    """A dict of modules."""


class ParameterList(_List[Parameter]):
    """A list of parameters."""

    _registry = "_parameters"


class ParameterDict(_Dict[Parameter]):
    """A dict of parameters."""

    _registry = "_parameters"


_LINEAR_KINDS = Linear, SparseLinear
# The methods that a fused call goes around, as they were before anyone could replace them.
_ORIGINALS: dict[type[Module], object] = {
    kind: (kind.forward, kind.__call__) for kind in (*_LINEAR_KINDS, ReLU)
}


def _is_unchanged(module: Module) -> bool:
    """Whether a call of the module is just the `forward` of one of those classes."""
    kind, own = type(module), vars(module)
    return (
        _ORIGINALS.get(kind) == (kind.forward, kind.__call__)
        and "forward" not in own
        and not own.get("_call_hooks")
    )


def _is_sparse_layer(module: Module) -> bool:
    if type(module) not in _LINEAR_KINDS:
        return False
    weight = vars(module)["_parameters"].get("weight")
    return weight is not None and weight.is_sparse and _is_unchanged(module)


def _linear_run(modules: list[Any], first: int) -> list[tuple[Tensor, Tensor | None]]:
    """The tensors of two or more sparse layers from `first` on, with only ReLU between them."""
    end = first + 1
    while (
        end + 1 < len(modules)
        and type(modules[end]) is ReLU
        and _is_sparse_layer(modules[end + 1])
        and _is_unchanged(modules[end])
    ):
        end += 2
    if end == first + 1 or not _is_sparse_layer(modules[first]):
        return []
    return [(layer.weight, layer.bias) for layer in modules[first:end:2]]


class Sequential(_List[Module]):
    """Modules applied one after another, given in order or as one dict of names."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _sliced(self, names: list[str]) -> Module:
        return Sequential({name: self._items[name] for name in names})

    def forward(self, input: Any) -> Any:
        """Each module's result is the next one's input."""
        modules = list(self)
        end = 0
        for position, module in enumerate(modules):
            if position < end:
                continue
            layers = type(module) in _LINEAR_KINDS and _linear_run(modules, position)
            if layers and isinstance(input, Tensor):
                input, fused = _core._fuse_linear_layers(input, layers)
                end = position + 2 * fused - 1
            if position >= end:
                input = module(input)
        return input
