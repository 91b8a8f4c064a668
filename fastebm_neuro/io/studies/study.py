"""The description of one study's table conventions."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fastebm_neuro.io.tables.table import Table

MISSING_LABEL = "n/a"  # what a code for a missing value decodes to


@dataclass(frozen=True)
class Study:
    """Conventions that apply only to the tables for which `matches_table` is true.

    Numeric codes differ between studies, so they are never applied to another table. Headers are
    compared without case and punctuation.

    Attributes
    ----------
    headers
        By column role, space-separated headers that take precedence over the generic ones.
    codes
        By header, or by role for any header, the label of each code.
    missing_codes
        By header, the numbers that denote a missing value. The key "" applies to every header.
    split_date_headers
        By role, the headers of the year, the month and optionally the day.
    ignored_headers
        Columns that resemble a tracer or a QC flag, and are neither.
    default_diagnosis
        The diagnosis of every participant, in a study that has no diagnosis column.
    """

    name: str
    matches_table: Callable[[Table], bool]
    headers: dict[str, str] = field(default_factory=dict)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)
    missing_codes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    split_date_headers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ignored_headers: tuple[str, ...] = ()
    default_diagnosis: str | None = None
