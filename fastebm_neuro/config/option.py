"""The declaration of one option: its help text, accepted values and conditions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from typing import Any, NoReturn

from fastebm_neuro.config.conditions import Condition, Policy
from fastebm_neuro.exceptions import UsageError, format_option


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """What the parser, the validation and the documentation know about a field of `Settings`."""

    group: str  # the section of --help
    help: str
    metavar: str | None = None
    aliases: Sequence[str] = ()  # other spellings of the flag
    container: type | None = None  # tuple or dict, or None for a single value
    value_type: type = str  # of each value in the container
    choices: tuple[str, ...] | None = None
    minimum: float = -inf
    maximum: float = inf
    is_path: bool = False
    has_list_values: bool = False  # a dict that maps each key to several values
    allows_empty: bool = True
    is_none_literal: bool = False  # "none" is a value of this tuple, and does not empty it
    conditions: Sequence[Condition] = ()  # all must hold for the option to take effect
    policy: Policy = Policy.REFUSE_EXPLICIT  # the response to an unmet condition

    @property
    def is_emptied_by_none(self) -> bool:
        """Whether the word "none", on the command line or in a file, means an empty tuple."""
        return self.container is tuple and not self.is_none_literal

    def validate(self, name: str, value: Any) -> Any:
        """Return `value` in the declared types, or raise a UsageError about the option `name`."""
        if self.container is tuple:
            return self._validate_sequence(name, value)
        if self.container is dict:
            if not isinstance(value, dict):
                _raise_invalid_value(name, f"a mapping ({self.metavar})", value)
            validate = self._validate_sequence if self.has_list_values else self._validate_scalar
            return {str(key): validate(name, item) for key, item in value.items()}
        return self._validate_scalar(name, value)

    def _validate_sequence(self, name: str, value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else [value]
        if not items and not self.allows_empty:
            raise UsageError(f"{format_option(name)} takes at least one choice.")
        return tuple(self._validate_scalar(name, item) for item in items)

    def _validate_scalar(self, name: str, value: Any) -> Any:
        if self.value_type is bool:
            if not isinstance(value, bool):
                _raise_invalid_value(name, "true or false", value)
        elif self.choices:
            if str(value) not in self.choices:
                _raise_invalid_value(name, ", ".join(self.choices), value)
        elif self.value_type is str:
            if isinstance(value, bool | dict | list | None):
                _raise_invalid_value(name, "text", value)
        else:
            self._check_number(name, value)
        return self.value_type(value)

    def _check_number(self, name: str, value: Any) -> None:
        is_integer = self.value_type is int
        has_valid_type = isinstance(value, Integral if is_integer else Real)
        if has_valid_type and self.minimum <= value <= self.maximum and abs(value) < inf:
            return
        noun = "a whole number" if is_integer else "a number"
        if self.minimum == -inf:
            _raise_invalid_value(name, noun, value)
        if self.maximum == inf:
            _raise_invalid_value(name, f"{noun} of {self.minimum} or more", value)
        _raise_invalid_value(name, f"{noun} from {self.minimum} to {self.maximum}", value)


def define_option(default: Any, group: str, help_text: str, **spec_fields: Any) -> Any:
    """Return a dataclass field whose metadata holds an `OptionSpec` under "spec"."""
    container = type(default) if isinstance(default, tuple | dict) else None
    spec = OptionSpec(group=group, help=help_text, container=container, **spec_fields)
    if container is dict:
        return field(default_factory=default.copy, metadata={"spec": spec})
    return field(default=default, metadata={"spec": spec})


def _raise_invalid_value(name: str, accepted: str, value: Any) -> NoReturn:
    raise UsageError(f"{format_option(name)} takes {accepted}, not {value!r}.")
