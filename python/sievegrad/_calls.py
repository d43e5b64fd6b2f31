"""Explains a wrong call in a line that names the function and the argument.

Nothing here looks at the arguments of a call until it has failed. Compiled functions then come to
`explain`. The package's Python functions hand their arguments on to compiled ones, or have a
wrapper from `install` that compares them with their annotations.

A few rare keywords, such as NumPy's `axis`, are also handled here, so other calls pay nothing.
"""

import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from sievegrad import _core, _errors, _types

_Parameter = inspect.Parameter
_UNKNOWN = "an argument"
_CONVERTERS = {"torch": "from_torch", "numpy": "from_numpy", "scipy": "from_scipy"}
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
# A wrapper would show in the time of these modules' functions, which leave their arguments to
# compiled ones.
_UNWRAPPED = {
    "_grad_mode",
    "_methods",
    "_positions",
    "_sizes",
    "_types",
    "nn.functional",
}


def _library(value: object) -> str | None:
    """The one that a foreign array comes from."""
    is_array = hasattr(type(value), "shape") or hasattr(type(value), "tocsr")
    if not is_array or isinstance(value, sys.modules["numpy"].generic):
        return None
    homes = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((home for home in homes if home in _CONVERTERS), None)


def _type_name(value: object) -> str:
    kind = type(value)
    home = kind.__module__.partition(".")[0]
    if value is None:
        return "None"
    return kind.__name__ if home in ("builtins", "sievegrad") else f"{home}.{kind.__name__}"


def _readable(annotation: str) -> str:
    """Such as "int | Sequence[int] or None", without the names of modules."""
    text = re.sub(r"<(?:class|enum) '([\w.]+)'>", r"\1", annotation)
    text = re.sub(r"\b[a-z_][\w.]*\.(?=\w)", "", text).replace("NoneType", "None")
    text = re.sub(r"Supports(Int|Float)( \| SupportsIndex)?", lambda m: m[1].lower(), text)
    text = re.sub(r"\b(dtype|layout)\b", r"sievegrad.\1", text.replace("SupportsIndex", "int"))
    return re.sub(r" \| (?=[^|\]]*$)", " or ", text)


def wrong_type(caller: str, parameter: str, annotation: str, value: object) -> _errors.Error:
    """The error for a `value` that is not what `annotation` asks for."""
    wanted, given = _readable(annotation), _type_name(value)
    items = list(value) if isinstance(value, list | tuple) else []
    if re.search(r"(^|, |or |\| )int\b", wanted) and type(value) is int:
        return _errors.ValueError(f"{caller}: {parameter} is {value}, which is out of range.")
    if items:
        given += " of " + " and ".join(sorted(set(map(_type_name, items)))[:3])
    message = f"{caller}: {parameter} must be {wanted}, not {given}."
    if library := next(filter(None, map(_library, [value, *items])), None):
        is_setting = "Tensor" not in wanted
        advice = "tolist() or item()" if is_setting else f"sievegrad.{_CONVERTERS[library]}"
        message += f" Convert it with {advice}."
    elif items and wanted.startswith("Tensor"):
        message += " Make one with sievegrad.tensor."
    return _errors.TypeError(message)


def decline_operand(symbol: str, other: object) -> Any:
    """NotImplemented, or for a foreign array an error, since its library cannot help either."""
    if _library(other):
        raise wrong_type(symbol, "the other operand", "Tensor", other)
    return NotImplemented


def refuse_tensor_arguments(arguments: tuple[object, ...]) -> NoReturn:
    """What the constructor of Tensor raises."""
    if len(arguments) == 1 and not isinstance(arguments[0], _core.Tensor):
        raise blame("Tensor", "data", "Tensor", arguments[0])
    raise _errors.TypeError("Tensor: takes one tensor. Make one of numbers with sievegrad.tensor.")


def _own_frames() -> list[types.FrameType]:
    """The package's running functions, from the one that the user called inwards."""
    frames: list[types.FrameType] = []
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "sievegrad":
        if frame.f_globals is not globals():
            frames.insert(0, frame)
        frame = frame.f_back
    return frames


def _public_name(code: types.CodeType, owner: object) -> str:
    """What the user knows a function or a method of `owner` by."""
    if owner is None or isinstance(owner, _core.Tensor):
        members = vars(_core.Tensor).items()
        names = [name for name, member in members if getattr(member, "__code__", None) is code]
        if len(names) == 1 or code.co_name != "__init__":
            return names[0] if len(names) == 1 else code.co_name
    if code.co_name in ("__init__", "__call__", "forward"):
        return type(owner).__name__
    return f"{type(owner).__name__}.{code.co_name}"


def blame(name: str, parameter: str, annotation: str, value: object) -> _errors.Error:
    """Traces a compiled function's argument back to the call that the user made."""
    frames = _own_frames()
    caller = _public_name(frames[0].f_code, frames[0].f_locals.get("self")) if frames else name
    for frame in frames:
        for own in inspect.getargs(frame.f_code).args:
            if own in frame.f_locals and frame.f_locals[own] is value:
                return wrong_type(caller, own, annotation, value)
    unnamed = re.fullmatch(r"arg\d+", parameter)
    is_private = name.startswith("_") and not name.endswith("__")
    return wrong_type(
        caller if is_private else name, _UNKNOWN if unnamed else parameter, annotation, value
    )


@functools.cache
def _compiled_signature(function: Any) -> inspect.Signature:
    """From the docstring's first line. Annotations stay as text."""
    line = function.__doc__.partition("\n")[0]
    parameters = line[line.index("(") : line.rindex(" -> ")]
    names: dict[str, Any] = {"_types": _types}  # Defaults may name a layout.
    exec(f"from __future__ import annotations\ndef compiled{parameters}: ...", names)
    return inspect.signature(names["compiled"])


def _bind(
    name: str, signature: inspect.Signature, positional: Sequence[Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    """The arguments by name. Raises if they are too many, too few or unknown."""
    parameters = signature.parameters.values()
    try:
        # A misspelt keyword leaves its parameter missing too, but is the better thing to name.
        signature.bind_partial(**keywords)
        return signature.bind(*positional, **keywords).arguments
    except TypeError as error:
        listed = [p for p in parameters if p.name != "self"]
        bare = [p.replace(annotation=p.empty, default=p.empty) for p in listed]
        takes = inspect.Signature(bare) if bare else "no arguments"
        advice = f"It takes {takes}" if len(str(takes)) < 180 else "help() lists its arguments"
        raise _errors.TypeError(f"{name}: {error}. {advice}.") from None


def _respelled(keywords: dict[str, Any], parameters: Container[str]) -> dict[str, Any]:
    """With PyTorch's names in place of NumPy's, where the function has the former."""
    names = {
        alias: name
        for alias, name in _NUMPY_KEYWORDS.items()
        if name in parameters and name not in keywords
    }
    return {names.get(keyword, keyword): value for keyword, value in keywords.items()}


def _respelling(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def call(*positional: Any, **keywords: Any) -> Any:
        if "axis" in keywords or "keepdims" in keywords:
            keywords = _respelled(keywords, parameters)
        return function(*positional, **keywords)

    return call


def explain(
    function: Any,
    accepts: Callable[[int, object], bool],
    positional: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    """Raises the error for a call that a compiled function could not take.

    `accepts(position, value)` tries one parameter. An operator gives NotImplemented instead.
    """
    name, signature = function.__name__, _compiled_signature(function)
    if (respelled := _respelled(keywords, signature.parameters)).keys() != keywords.keys():
        return function(*positional, **respelled)
    if "memory_format" in keywords and (
        name == "empty" or "_types.memory_format" in function.__doc__
    ):
        return sys.modules["sievegrad._formats"].call_with_format(function, positional, keywords)
    if name.endswith("__") and "other" in signature.parameters and len(positional) == 2:
        x, other = positional
        if name.startswith("__i"):  # Python would bind the name to the other operand's result.
            raise wrong_type(name, "the other operand", "Tensor | float", other)
        # NumPy multiplies an array by a tensor that it can read.
        if _library(other) == "numpy" and not (x.is_sparse or x.is_masked or x.requires_grad):
            return NotImplemented
        return decline_operand(name, other)
    frames = _own_frames()
    is_private = name.startswith("_") and not name.endswith("__")
    shown = _public_name(frames[0].f_code, None) if frames and is_private else name
    given = _bind(shown, signature, positional, keywords)
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_POSITIONAL]
    for position, parameter in enumerate(parameters):
        if parameter.name in given and not accepts(position, given[parameter.name]):
            raise blame(name, parameter.name, parameter.annotation, given[parameter.name])
    sizes = given.get("args", ())
    if sizes and given.keys() & {"size", "shape", "dims"}:
        raise _errors.TypeError(f"{name}: the size was given twice.")
    raise blame(name, "the sizes", "int | Sequence[int]", sizes[0] if len(sizes) == 1 else sizes)


def _suits(value: object, hint: Any) -> bool:
    """False only where `value` certainly is not what `hint` asks for."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return any(_suits(value, part) for part in parts)
    if kind is typing.Literal:
        return isinstance(value, tuple(map(type, parts)))
    if kind in (bool, int, float) and getattr(value, "ndim", 0) != 0:
        return False
    if kind in (Any, bool) or not isinstance(kind, type):
        return True
    if kind in (int, float):
        return hasattr(value, f"__{'index' if kind is int else 'float'}__")
    if getattr(kind, "_is_protocol", False):
        needed = (name for name, member in vars(kind).items() if inspect.isfunction(member))
        return all(hasattr(value, name) for name in needed)
    if issubclass(kind, Mapping):
        return isinstance(value, Mapping)
    if kind in (list, tuple, Sequence, Iterable):
        if isinstance(value, list | tuple) and len(parts) == 1:
            return all(_suits(item, parts[0]) for item in value)
        is_array = _library(value) is not None and parts[:1] == (_core.Tensor,)
        return isinstance(value, Iterable) and not isinstance(value, str) and not is_array
    return isinstance(value, kind)


def _diagnosis(
    function: Callable[..., Any], error: Exception, positional: Any, keywords: dict[str, Any]
) -> _errors.Error | None:
    """A better error than the one that `function` ended with, if an argument is to blame."""
    signature = inspect.signature(function)
    is_method = "self" in signature.parameters and positional
    name = _public_name(function.__code__, positional[0] if is_method else None)
    try:
        given = _bind(name, signature, positional, keywords)
        hints = typing.get_type_hints(function)
    except _errors.TypeError as unbound:
        return unbound
    except NameError:  # An annotation that only type checkers can read.
        return None
    names_the_call = str(error).startswith(f"{name}: ") and _UNKNOWN not in str(error)
    is_explained = isinstance(error, _errors.Error) and (
        names_the_call or not isinstance(error, TypeError)
    )
    for parameter, value in given.items():
        kind = signature.parameters[parameter].kind
        if kind is _Parameter.VAR_KEYWORD:
            # They were handed on to another function, which the user does not know of.
            for keyword in value:
                if f"unexpected keyword argument '{keyword}'" in str(error):
                    text = f"{name}: got an unexpected keyword argument '{keyword}'."
                    return _errors.TypeError(text)
        elif parameter in hints and not is_explained:
            for item in value if kind is _Parameter.VAR_POSITIONAL else [value]:
                # A compiled function cannot name the field of its options that overflowed.
                overflows = _UNKNOWN in str(error) and type(item) is int and abs(item) >= 2**63
                if overflows or not _suits(item, hints[parameter]):
                    return wrong_type(name, parameter, str(hints[parameter]), item)
    return None


def _explaining(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*positional: Any, **keywords: Any) -> Any:
        try:
            return function(*positional, **keywords)
        except Exception as error:
            if better := _diagnosis(inspect.unwrap(function), error, positional, keywords):
                raise better from error
            raise

    return call


def _needs_wrapper(member: object) -> bool:
    package, _, module = getattr(member, "__module__", "").partition(".")
    return inspect.isfunction(member) and package == "sievegrad" and module not in _UNWRAPPED


def public_names(module: str, compiled: Any) -> list[str]:
    """What a module defines in Python, and the operations that their definitions place there."""
    members = vars(sys.modules[module]).items()
    own = [name for name, member in members if getattr(member, "__module__", None) == module]
    return sorted([*compiled.__all__, *(name for name in own if not name.startswith("_"))])


def _public_members() -> Iterator[tuple[types.ModuleType, str, Any]]:
    for path, module in list(sys.modules.items()):
        if path.partition(".")[0] == "sievegrad" and "._" not in path:
            for name in getattr(module, "__all__", ()):
                yield module, name, getattr(module, name)


def _accept_numpy_keywords() -> None:
    """Wraps the Python functions and methods of Tensor that take `dim`. `size` is too frequent."""
    methods = [(_core.Tensor, *item) for item in vars(_core.Tensor).items() if item[0] != "size"]
    wrappers: dict[Any, Any] = {}
    for owner, name, member in [*_public_members(), *methods]:
        if inspect.isfunction(member) and "dim" in inspect.signature(member).parameters:
            wrapper = wrappers.setdefault(member, _respelling(member))
            setattr(owner, name, wrapper)
            if owner is not _core.Tensor:  # As below, for pickle.
                setattr(sys.modules[member.__module__], member.__name__, wrapper)


def install() -> None:
    """Wraps the public functions, constructors and methods that are written in Python."""
    members = list(_public_members())
    wrappers = {member: _explaining(member) for _, _, member in members if _needs_wrapper(member)}
    for module, name, member in members:
        if _needs_wrapper(member):
            setattr(module, name, wrappers[member])
            # pickle finds a function under its own name, in the module that defines it.
            setattr(sys.modules[member.__module__], member.__name__, wrappers[member])
    classes = {base for _, _, kind in members if isinstance(kind, type) for base in kind.__mro__}
    for kind in classes - {_core.Tensor}:
        if getattr(kind, "_is_protocol", False):
            continue
        for name, member in list(vars(kind).items()):
            # A layer's call is as frequent as an operation's.
            is_layer_call = name in ("forward", "__call__") and hasattr(kind, "forward")
            is_public = not name.startswith("_") or name in ("__init__", "__call__")
            if is_public and not is_layer_call and _needs_wrapper(member):
                setattr(kind, name, _explaining(member))
    _accept_numpy_keywords()
