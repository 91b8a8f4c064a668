"""Format numbers for messages and tables."""

from math import isnan

MIN_PRINTED_P_VALUE = 0.001


def format_p_value(p_value: float, missing: str = "n/a") -> str:
    """Return "0.012" or "<0.001", and `missing` for NaN."""
    if isnan(p_value):
        return missing
    return f"{p_value:.3f}" if p_value >= MIN_PRINTED_P_VALUE else f"<{MIN_PRINTED_P_VALUE}"


def pluralize(noun: str, count: int) -> str:
    """Return `noun`, which has a regular plural, in the number that agrees with `count`."""
    return noun if count == 1 else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    """Return "1 scan" or "1,200 scans"."""
    return f"{count:,} {pluralize(noun, count)}"
