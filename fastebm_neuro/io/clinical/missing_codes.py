"""Detect missing-value codes, such as 999 or -9, in numeric columns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import InputError, UsageError, format_option, format_truncated_list

_REPEATED_DIGITS = [int(digit * count) for digit in "789" for count in range(1, 7)]
_NEAR_NINES = [nines - offset for nines in (99, 999, 9999) for offset in range(1, 5)]
_POSITIVE_CODES = [*_REPEATED_DIGITS, *_NEAR_NINES, 88.8, 99.9, 888.8, 999.9, 9999.9]
COMMON_CODES = np.array([*_POSITIVE_CODES, *(-code for code in _POSITIVE_CODES), *range(-6, 0)])
AMBIGUOUS_CODES = (7, 8, 9)  # as likely to be the top of a skewed scale
MIN_COUNT_RATIO = 5  # the count of a code over that of the most frequent other value


def find_coded_cells(
    table: pd.DataFrame, user_codes: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """Mark the cells that hold a missing-value code.

    `user_codes` gives them by column. In any other column, a typical code counts only if the
    other values show that it cannot be a measurement. An ambiguous one raises `InputError`.
    """
    numbers = table.select_dtypes("number")
    values = numbers.to_numpy(float)
    # Index.isin uses a hash table, where np.isin would sort the values.
    is_code = pd.Index(values.ravel()).isin(COMMON_CODES).reshape(values.shape)
    user_codes_by_key = {
        normalize_label(name): _parse_codes(name, codes)
        for name, codes in (user_codes or {}).items()
    }
    has_user_codes = numbers.columns.map(normalize_label).isin(user_codes_by_key)
    for index in np.flatnonzero(is_code.any(axis=0) | has_user_codes):
        name = numbers.columns[index]
        column = values[:, index]
        if has_user_codes[index]:
            codes = user_codes_by_key[normalize_label(name)]
        else:
            codes = _infer_codes(name, column, is_code[:, index])
        is_code[:, index] = np.isin(column, codes)
    return pd.DataFrame(is_code, table.index, numbers.columns).reindex(
        columns=table.columns, fill_value=False
    )


def _parse_codes(name: str, codes: Sequence[str]) -> list[float]:
    try:
        return [float(code) for code in codes if normalize_label(code) != "none"]
    except ValueError:
        raise UsageError(
            f"{format_option('missing_codes')} takes numbers or none for {name}, not "
            f"{format_truncated_list(codes)}."
        ) from None


def _infer_codes(name: str, column: np.ndarray, is_candidate: np.ndarray) -> list[float]:
    other_values = column[~is_candidate & ~np.isnan(column)]
    codes = [
        code for code in np.unique(column[is_candidate]) if _is_code(code, column, other_values)
    ]
    if set(codes) & set(AMBIGUOUS_CODES):
        texts = [f"{code:g}" for code in codes]
        raise InputError(
            f"Column {name}: cannot tell whether {','.join(texts)} is a value or a missing-value "
            f"code, since the other values end at {other_values.max():g}. Give "
            f"{format_option('missing_codes', {name: texts})}, or "
            f"{format_option('missing_codes', {name: 'none'})}."
        )
    return codes


def _is_code(code: float, column: np.ndarray, other_values: np.ndarray) -> bool:
    distinct, counts = np.unique(other_values, return_counts=True)
    if len(distinct) < 2:
        return False
    low = distinct[0]
    high = distinct[-1]
    if code < 0:  # -1, 0 and 1 may be real
        is_unsigned = low >= 0 and (len(distinct) > 2 or code < -1)
        return bool(is_unsigned or code < low - (high - low) - 1)
    is_outlier = code > high + (high - low) and (code > 9 or (distinct % 1 == 0).all())
    is_spike = code > 99 and (column == code).sum() >= MIN_COUNT_RATIO * counts.max()
    return bool(is_outlier or is_spike)
