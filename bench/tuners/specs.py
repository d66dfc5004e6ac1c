"""A tuner as a user specifies it: built-in or custom, with a label and arguments."""

import ast
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any

from bench.config.space import Space
from bench.errors import InputError, format_option, make_unknown_name_error
from bench.tuners.base import Tuner
from bench.tuners.optuna_spec import OptunaTuner, get_default_label
from bench.tuners.registry import TUNERS, BuiltinTuner
from bench.utils.imports import import_object

_SPEC_PATTERN = re.compile(
    r"\s*(?:(?P<label>[^=(),]+?)\s*=\s*)?(?P<source>[^=(),]+?)\s*"
    r"(?:\((?P<arguments>(?:[^()]|\([^()]*\))*)\)\s*)?(?:,[\s,]*|$)"
)
_SYNTAX = "A tuner is written as NAME, module:name, or LABEL=NAME(argument=value)"


@dataclass(frozen=True)
class TunerSpec:
    name: str
    source: Any = field(compare=False)
    """A built-in name, `module:name`, a `Tuner` class, an `OptunaTuner` or its `sampler`."""
    arguments: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def cache_key(self) -> str | None:
        """An identifier that is equal for specs that search alike, or None for custom code."""
        is_literal = all(isinstance(v, str | int | float | None) for v in self.arguments.values())
        is_known = self.is_builtin and is_literal
        return f"{self.source}{sorted(self.arguments.items())}" if is_known else None

    @property
    def is_builtin(self) -> bool:
        return self._builtin is not None

    @property
    def is_slow(self) -> bool:
        return bool(self._builtin and self._builtin.is_slow)

    @property
    def needs_keras(self) -> bool:
        return bool(self._builtin and self._builtin.location.startswith("keras_tuners:"))

    def get_incompatibility_reason(self, space: Space) -> str:
        """Return why the tuner cannot search `space`, or an empty string."""
        return self._builtin.get_incompatibility_reason(space) if self._builtin else ""

    def check_space(self, space: Space) -> None:
        if reason := self.get_incompatibility_reason(space):
            raise InputError(
                f"The tuner {self.name} cannot search the space {space.name!r}: {reason}. "
                f"Change the space, or choose other tuners with {format_option('tuners')}.",
                "tuners",
            )

    def check_arguments(self, space: Space) -> None:
        """Raise `InputError` for arguments that the tuner would reject, before any training."""
        if not self.arguments or self.get_incompatibility_reason(space):
            return
        source = self._import_source()
        try:
            if _is_tuner_class(source) and not self.is_builtin:  # Its code may hang.
                inspect.signature(source).bind(space, 1, **self.arguments)
            else:
                self.load()(space, 1)
        except (TypeError, ValueError) as error:
            message = f"The tuner {self.name} rejects its arguments: {error}"
            raise InputError(f"{message.rstrip('.')}.", "tuners") from None

    def load(self) -> type[Tuner]:
        source, arguments = self._import_source(), self.arguments
        if _is_tuner_class(source):
            return source.with_arguments(arguments) if arguments else source
        if isinstance(source, OptunaTuner) and not arguments:
            return source._create_tuner_class()
        try:
            sampler = partial(source, **arguments) if arguments and callable(source) else source
            return OptunaTuner(sampler)._create_tuner_class()
        except InputError:
            raise InputError(
                f"The tuner {self.name} is not a subclass of bench.Tuner, a bench.OptunaTuner, an "
                f"Optuna sampler's class or a function from a seed to one: it is {source!r}.",
                "tuners",
            ) from None

    @property
    def _builtin(self) -> BuiltinTuner | None:
        return TUNERS.get(self.source) if isinstance(self.source, str) else None

    def _import_source(self) -> Any:
        if not isinstance(self.source, str):
            return self.source
        location = f"bench.tuners.{self._builtin.location}" if self._builtin else self.source
        return import_object(location, "the tuner")


def parse_tuners(arguments: Iterable[Any]) -> list[TunerSpec]:
    """Parse values that are each a comma-separated string, a tuner object or a dict by label."""
    specs: list[TunerSpec] = []
    for spec in (spec for argument in arguments for spec in _parse_argument(argument)):
        if not any(vars(spec) == vars(other) for other in specs):
            specs.append(spec)
    for name, count in Counter(spec.name for spec in specs).items():
        if count > 1:
            raise InputError(
                f"Two tuners are called {name!r}. Label one, as in mine={name}.", "tuners"
            )
    for spec in specs:
        _check_available(spec)
    return specs


def _is_tuner_class(source: Any) -> bool:
    return isinstance(source, type) and issubclass(source, Tuner)


def _parse_argument(argument: Any) -> list[TunerSpec]:
    if isinstance(argument, Mapping):
        return [
            TunerSpec(str(label), spec.source, spec.arguments)
            for label, value in argument.items()
            for spec in _parse_argument(value)
        ]
    if isinstance(argument, str):
        return _parse_text(argument)
    if isinstance(argument, partial) and not argument.args:
        return [TunerSpec(get_default_label(argument), argument.func, dict(argument.keywords))]
    return [TunerSpec(get_default_label(argument), argument)]


def _parse_text(text: str) -> list[TunerSpec]:
    specs, remainder = [], text.strip(", ")
    while remainder:
        if (match := _SPEC_PATTERN.match(remainder)) is None:
            raise InputError(f"{_SYNTAX}, not as {remainder!r}.", "tuners")
        source, arguments = match["source"], _parse_keywords(match["arguments"] or "")
        name = source.rpartition(":")[2] + (f"({match['arguments']})" if arguments else "")
        specs.append(TunerSpec(match["label"] or name, source, arguments))
        remainder = remainder[match.end() :]
    return specs


def _parse_keywords(text: str) -> dict[str, Any]:
    """Parse Python literals by keyword, without running any code."""
    try:
        call = ast.parse(f"tuner({text})", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"{_SYNTAX}, where each value is a Python literal; ({text}) is not.", "tuners")


def _check_available(spec: TunerSpec) -> None:
    """Check before any work starts, and without the built-in tuners' slow imports."""
    source = spec.source
    if spec.name in TUNERS and source != spec.name:
        raise InputError(
            f"Your tuner cannot have the name of the built-in {spec.name!r}. Rename its class, "
            "or give it another label.",
            "tuners",
        )
    if not isinstance(source, str) or ":" in source:
        spec.load()
    elif source not in TUNERS:
        raise make_unknown_name_error("tuner", source, [*TUNERS, "module:name"])
    elif (extra := TUNERS[source].extra) and not find_spec(extra[1]):
        message = f"The tuner {source} needs tunebench's `{extra[0]}` extra: install it."
        raise InputError(message, "tuners")
