"""A function's arguments and its result, as JSON: checked and rebuilt by its type hints."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from importlib import import_module
from inspect import Parameter
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from seams.errors import InvalidInput, explain
from seams.records.functions import MAX_VALUE_BYTES

_REPLACED = re.compile(r"null|\*{10}")
"""What pydantic writes, without a word, in place of NaN and of a secret."""


def encoded(value: Any, what: str) -> str:
    try:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"{what} is not JSON: {error}") from None
    if len(text) > MAX_VALUE_BYTES:
        raise InvalidInput(f"{what} may have {MAX_VALUE_BYTES >> 20} MiB as JSON. Put it in a file, and `save` that.")
    return text


def awaited(value: Any) -> Any:
    """The result of a function that may be `async`."""
    if not inspect.iscoroutine(value):
        return value
    import asyncio  # it is slow to import

    return asyncio.run(value)


def _refuse_secret(value: Any) -> None:
    if hasattr(value, "get_secret_value"):
        raise ValueError("a secret would arrive as asterisks. Name it in `secrets`, and read it from os.environ.")


@lru_cache(maxsize=1024)
def _shared(hint: type) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


PLAIN: tuple[Any, ...] = (Any, type(None), bool, int, float, str, list, dict)


def adapter_of(hint: Any) -> TypeAdapter[Any]:
    """That of a class is built once, and those of plain types before any fork."""
    return _shared(hint) if isinstance(hint, type) else TypeAdapter(hint)


class Value:
    """One parameter, or the result."""

    def __init__(self, what: str, hint: Any) -> None:
        self._what = what
        try:
            self.adapter = adapter_of(hint)
        except PydanticUserError as error:
            remedy = "Use plain types, dataclasses or pydantic models."
            if error.code == "typed-dict-version":
                remedy = "Before Python 3.12, import TypedDict from typing_extensions."
            raise InvalidInput(f"{what}: JSON cannot carry the type {hint!r:.200}. {remedy}") from None
        self._may_have_aliases = hint not in PLAIN and "serialization_alias" in str(self.adapter.core_schema)

    def dump(self, value: Any) -> Any:
        try:
            checked = self.adapter.validate_python(value)
            plain = self._plain(checked)
            if _REPLACED.search(encoded(plain, self._what)):
                whole = self.adapter.dump_python(checked, round_trip=True)
                json.dumps(whole, allow_nan=False, skipkeys=True, default=_refuse_secret)
        except InvalidInput:
            raise
        except ValidationError as error:
            raise InvalidInput(f"{self._what}: {explain(error)}") from None
        except ValueError as error:
            raise InvalidInput(f"{self._what} is not JSON: {error}") from None
        return plain

    def _plain(self, checked: Any) -> Any:
        """Fields go by their aliases, unless a model writes one that it does not read."""
        aliased = self.adapter.dump_python(checked, mode="json", by_alias=True, round_trip=True)
        if not self._may_have_aliases:
            return aliased
        with suppress(InvalidInput):
            if self.load(aliased) == checked:
                return aliased
        return self.adapter.dump_python(checked, mode="json", by_alias=False, round_trip=True)

    def dump_text(self, text: str) -> Any:
        """Text that does not fit is read as JSON, since a command line has only text."""
        try:
            return self.dump(text)
        except InvalidInput:
            with suppress(json.JSONDecodeError):
                return self.dump(self.load(json.loads(text)))
            raise

    def load(self, plain: Any) -> Any:
        try:
            return self.adapter.validate_json(json.dumps(plain), by_name=True)
        except ValidationError as error:
            raise InvalidInput(f"{self._what}: {explain(error)}") from None


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    """A hint that names something which is imported only for type checkers says nothing."""
    annotated = function.__init__ if inspect.isclass(function) else inspect.unwrap(function)
    scope, found = getattr(annotated, "__globals__", {}), dict[str, Any]()
    for name, hint in getattr(annotated, "__annotations__", {}).items():
        with suppress(NameError):
            holder = type("Hint", (), {"__annotations__": {name: hint}})
            found |= {name: hint} if hint in PLAIN else get_type_hints(holder, scope, scope, include_extras=True)
    return found | ({"return": function} if inspect.isclass(function) else {})


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__qualname__)


class StepResult:
    """Without a hint, as for `datetime.now` or `uuid.uuid4`, the class of the value is recorded and serves as one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._what, self._hint = f"The result of {name_of(function)}", _hints(function).get("return", Any)

    def dump(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if self._hint is Any and kind not in PLAIN and "<" not in kind.__qualname__:
            with suppress(InvalidInput):
                return {"value": Value(self._what, kind).dump(value), "class": [kind.__module__, kind.__qualname__]}
        return {"value": Value(self._what, self._hint).dump(value)}

    def load(self, plain: Any, recorded_class: list[str] | None) -> Any:
        hint = self._hint
        if recorded_class and hint is Any:
            with suppress(ImportError, AttributeError):
                hint = reduce(getattr, recorded_class[1].split("."), import_module(recorded_class[0]))
        return Value(self._what, hint).load(plain)


class Signature:
    def __init__(self, function: Callable[..., Any], skipped: int = 0) -> None:
        """The first `skipped` parameters are not the caller's to give."""
        self._name, hints = name_of(function), _hints(function)
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
        self._signature = inspect.Signature(parameters)
        self._values: dict[str, Value] = {}
        for each in parameters:
            hint: Any = hints.get(each.name, Any)
            hint = {Parameter.VAR_POSITIONAL: list[hint], Parameter.VAR_KEYWORD: dict[str, hint]}.get(each.kind, hint)  # type: ignore[call-overload]
            self._values[each.name] = Value(f"{self._name}: {each.name}", hint)
        self._rest = next((each.name for each in parameters if each.kind is Parameter.VAR_KEYWORD), None)
        self.result = Value(f"The result of {self._name}", hints.get("return", Any))

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            self._signature.bind_partial(*args, **kwargs)  # a misspelled name is the cause of the one that is missing
            return self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"{self._name}: {error}. It takes: {', '.join(self._values) or 'nothing'}") from None

    def dump(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._values[name].dump(value) for name, value in self._bound(args, kwargs).items()}

    def load(self, arguments: Mapping[str, Any]) -> inspect.BoundArguments:
        if unknown := arguments.keys() - self._values.keys():
            raise InvalidInput(f"{self._name} takes no {', '.join(sorted(unknown))}.")
        bound = self._signature.bind_partial()
        bound.arguments = {name: self._values[name].load(plain) for name, plain in arguments.items()}
        bound.apply_defaults()
        return bound

    def dump_inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A workflow's, which all go by name."""
        plain: dict[str, Any] = {}
        for name, given in self._bound((), inputs).items():
            value = self._values[name]
            dumped = value.dump_text(given) if isinstance(given, str) else value.dump(given)
            plain |= dumped if name == self._rest else {name: dumped}
        return plain

    def load_inputs(self, inputs: Mapping[str, Any]) -> inspect.BoundArguments:
        return self.load(self._bound((), inputs))

    def schema(self) -> dict[str, Any]:
        """Of a workflow's inputs."""
        named = {name: each for name, each in self._signature.parameters.items() if name != self._rest}
        each_own, shared = TypeAdapter.json_schemas(
            [(name, "validation", self._values[name].adapter) for name in named]
        )
        properties = {name: schema for (name, _), schema in each_own.items()}
        required = [name for name, each in named.items() if each.default is Parameter.empty]
        for name in named.keys() - required:
            with suppress(InvalidInput):
                properties[name] = properties[name] | {"default": self._values[name].dump(named[name].default)}
        rules = {"properties": properties, "required": required, "additionalProperties": bool(self._rest)}
        return {"type": "object", **rules, **shared}


signature_of = lru_cache(maxsize=1024)(Signature)
