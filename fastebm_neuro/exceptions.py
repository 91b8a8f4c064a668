"""Errors that a user can fix. The command prints each as one line and exits with its code."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The data cannot be used as they are."""

    exit_code = 65


class UsageError(InputError):
    """An option or argument is wrong."""

    exit_code = 64


class ScansNotSavedError(UsageError, AttributeError):
    """A result needs the fitted scans, which a loaded model does not have."""


class MissingInputError(InputError):
    """An input is absent or cannot be opened."""

    exit_code = 66


class InvalidBidsError(InputError):
    """The input violates BIDS in a way that affects reading it."""

    exit_code = 16


class UnknownLevelError(UsageError):
    """The analysis level is neither group nor participant."""

    exit_code = 17


class NoMatchError(InputError):
    """A filter leaves no scan."""

    exit_code = 18


class OutputError(InputError):
    """The outputs cannot be written."""

    exit_code = 73


@contextmanager
def prefix_errors(input_name: str) -> Iterator[None]:
    """Make the message of any InputError in the context start with `input_name`, once."""
    try:
        yield
    except InputError as error:
        prefix = f"{input_name}: "
        raise type(error)(prefix + str(error).removeprefix(prefix)) from None


_is_command_line = False


@contextmanager
def name_command_options() -> Iterator[None]:
    """Make `format_option` name the command's options, and not the Python parameters."""
    global _is_command_line
    was_command_line = _is_command_line
    _is_command_line = True
    try:
        yield
    finally:
        _is_command_line = was_command_line


def format_option(name: str, value: object = None) -> str:
    """Spell a setting for a message, as the caller would write it.

    For ("frames", [80, 100]), the command gets `--frames 80 100` and Python `frames=[80, 100]`.
    """
    if not _is_command_line:
        return name if value is None else f"{name}={value!r}"
    if isinstance(value, dict):
        words = [
            f"{key}={','.join(map(str, item)) if isinstance(item, list) else item}"
            for key, item in value.items()
        ]
    elif isinstance(value, list | tuple):
        words = list(map(str, value)) or ["none"]
    else:
        words = [] if value is None or value is True else [str(value)]
    return " ".join([f"--{name.replace('_', '-')}", *map(shlex.quote, words)])


def format_truncated_list(items: Iterable[object], max_items: int = 6) -> str:
    """Join up to `max_items` items with commas, and count the rest: "a, b and 3 more"."""
    texts = [str(item) for item in items]
    remainder = f" and {len(texts) - max_items} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + remainder


def format_suggestion(name: str, candidates: Iterable[object]) -> str:
    """Return " (did you mean ...?)" for the candidate closest to `name`, or "" if none is close."""
    by_folded_name = {str(candidate).casefold(): candidate for candidate in candidates}
    matches = get_close_matches(name.casefold(), by_folded_name, n=1, cutoff=0.7)
    return f" (did you mean {by_folded_name[matches[0]]}?)" if matches else ""
