"""A digest of a model's state and code, which is equal only for models that are certainly equal."""

import builtins
import copyreg
import dis
import hashlib
import os
import pickle
import secrets
import sys
from collections.abc import Iterator
from functools import cached_property, reduce
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import takewhile
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from bench.models.custom.libraries import get_library_version
from bench.utils.process import suppress_warnings

_SCALAR_TYPES = (type(None), type(...), bool, int, float, complex, str)
_IGNORED_CLASS_ATTRIBUTES = (
    *("_abc_impl", "__doc__", "__module__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__dict__", "__weakref__"),
)
_DYNAMIC_LOOKUPS = (
    *("builtins.eval", "builtins.exec", "builtins.globals", "builtins.__import__"),
    *("importlib.import_module", "importlib.__import__", "sys.modules", "sys._getframe"),
)
"""Code that uses these can reach objects that its bytecode does not name."""
_IMMUTABLE_TYPE_FLAG = 1 << 8
_PICKLE_PROTOCOL = 4


class _UnreadableError(Exception):
    """Part of the model's state or code cannot be inspected."""


def compute_fingerprint(model: Any) -> str:
    """Return a digest of all that `model` references; a library counts by its version.

    If any part cannot be read, the result is unique, so that no stored fit is reused.
    """
    try:
        with suppress_warnings():
            return _compute_digest(model)[:16]
    except Exception:  # Also from `__reduce__` and imports, which run arbitrary code.
        return f"unreadable-{secrets.token_hex(8)}"


def _compute_digest(root: Any) -> str:
    digest, pending = hashlib.sha256(), [root]
    visited: dict[int, tuple[int, Any]] = {}  # It holds each object, so that no id is reused.
    while pending:
        value = pending.pop()
        if type(value) in _SCALAR_TYPES:
            token = repr(value)
        elif type(value) in (bytes, bytearray):
            token = hashlib.sha256(value).hexdigest()
        elif id(value) in visited:
            token = f"reference {visited[id(value)][0]}"
        else:
            # Whether equal constants are one object depends on how their module was loaded.
            if type(value) not in (tuple, frozenset, CodeType):
                visited[id(value)] = len(visited), value
            components = _list_components(value)
            token = f"{type(value).__qualname__} of {len(components)}"
            pending += components
        digest.update(f"{token}\n".encode())
    return digest.hexdigest()


def _list_components(value: Any) -> list[Any]:
    """Return the objects that determine `value` together with its type's name."""
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if type(value) in (set, frozenset):
        return sorted(map(_compute_digest, value))
    match value:
        case ModuleType():
            return _list_module_components(value)
        case type():
            return _list_class_components(value)
        case FunctionType():
            return _list_function_components(value)
        case CodeType():
            signature = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
            names = value.co_names, value.co_varnames, value.co_freevars
            body = value.co_code, value.co_consts, value.co_exceptiontable
            return [sys.version_info[:2], signature, value.co_flags, names, body]
        case CellType():
            return [] if value == CellType() else [value.cell_contents]
        case MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [type(value), value.__func__]
        case property():
            return [type(value), value.fget, value.fset]
        case cached_property():
            return [type(value), value.func]
    return _list_instance_components(value)


def _list_instance_components(value: Any) -> list[Any]:
    """Return the state that pickle would store, which includes slots, C state and fitted state."""
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(reduced, str):  # It is pickled by name.
        if hasattr(value, "__wrapped__"):  # Such as a function under `functools.cache`.
            return [type(value), value.__wrapped__]
        module_name = pickle.whichmodule(value, reduced)  # type: ignore[attr-defined]
        version = get_library_version(module_name)
        if version and _look_up(module_name, reduced) is value:
            return [version, module_name, reduced]
        raise _UnreadableError
    components = [list(item) if isinstance(item, Iterator) else item for item in reduced]
    if not get_library_version(type(value).__module__):  # Its `__getstate__` may omit attributes.
        components.append(object.__getstate__(value))
    return [type(value), *components]


def _list_module_components(module: ModuleType) -> list[Any]:
    if version := get_library_version(module.__name__):
        return [version, module.__name__]
    _check_is_python(module)
    return [
        (name, value)
        for name, value in vars(module).items()
        if name == "__getattr__" or not name.startswith("__")
    ]


def _list_class_components(cls: type) -> list[Any]:
    version = get_library_version(cls.__module__)
    if version and (_is_importable(cls) or cls.__flags__ & _IMMUTABLE_TYPE_FLAG):
        return [version, cls.__module__, cls.__qualname__]
    if cls.__flags__ & _IMMUTABLE_TYPE_FLAG:
        raise _UnreadableError
    _check_is_python(sys.modules.get(cls.__module__))
    attributes = [item for item in vars(cls).items() if item[0] not in _IGNORED_CLASS_ATTRIBUTES]
    return [cls.__name__, type(cls), cls.__bases__, attributes]


def _list_function_components(function: FunctionType) -> list[Any]:
    # `__module__` is not reliable: `functools.wraps` copies it from the wrapped function.
    version = get_library_version(function.__globals__.get("__name__"))
    if version and get_library_version(function.__module__) and _is_importable(function):
        return [version, function.__module__, function.__qualname__]
    references = version or list(_find_references(function.__code__, function))
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, function.__closure__, vars(function), references]


def _find_references(code: CodeType, function: FunctionType) -> Iterator[Any]:
    """Yield the globals, imports and environment variables that `code` names."""
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    namespace = vars(builtins) | function.__globals__
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            is_relative = instructions[index - 2].argval != 0
            yield _identify_import(instruction.argval, code, is_relative=is_relative)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and instruction.argval in namespace:
            attribute_loads = takewhile(
                lambda item: item.opname in ("LOAD_ATTR", "LOAD_METHOD"), instructions[index + 1 :]
            )
            attributes = [item.argval for item in attribute_loads]
            yield instruction.argval, _resolve_attributes(namespace[instruction.argval], attributes)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_references(constant, function)
        elif isinstance(constant, str) and {"environ", "getenv"}.intersection(code.co_names):
            yield os.environ.get(constant)


def _resolve_attributes(value: Any, attributes: list[str]) -> Any:
    """Follow `attributes` through the user's modules. A module that is left is read entirely."""
    for attribute in attributes:
        if not isinstance(value, ModuleType) or attribute not in vars(value):
            break
        if get_library_version(value.__name__):
            _check_is_static(value.__name__, attribute)
            break
        value = vars(value)[attribute]
    if callable(value):
        _check_is_static(getattr(value, "__module__", ""), getattr(value, "__name__", ""))
    return value


def _identify_import(module_name: str, code: CodeType, *, is_relative: bool) -> str:
    """Return the version of a library that a function imports. The user's modules are not read."""
    package_name = module_name.partition(".")[0]
    for name in code.co_names:
        _check_is_static(package_name, name)
    if is_relative or not (version := get_library_version(import_module(package_name).__name__)):
        raise _UnreadableError
    return version


def _check_is_static(module_name: str, name: str) -> None:
    if f"{module_name}.{name}" in _DYNAMIC_LOOKUPS:
        raise _UnreadableError


def _check_is_python(module: ModuleType | None) -> None:
    if (getattr(module, "__file__", None) or "").endswith(tuple(EXTENSION_SUFFIXES)):
        raise _UnreadableError


def _is_importable(value: type | FunctionType) -> bool:
    """Return whether its name leads to it, unlike for an object that a factory made."""
    return _look_up(value.__module__, value.__qualname__) is value


def _look_up(module_name: str, qualified_name: str) -> Any:
    module: Any = sys.modules.get(module_name)
    return reduce(lambda owner, name: getattr(owner, name, None), qualified_name.split("."), module)
