"""Validate and convert the frames and arrays that the Python API receives."""

from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import InputError, UsageError, format_truncated_list


def to_frame(values: Any, parameter: str) -> pd.DataFrame:
    """Convert a two-dimensional array-like to a frame with unique column names."""
    if not isinstance(values, pd.DataFrame):
        if hasattr(values, "usable"):  # a Cohort, whose module imports this one
            raise UsageError(
                f"{parameter} cannot be a Cohort here. Pass cohort.usable or cohort.fitted."
            )
        if np.ndim(values) != 2:
            raise InputError(
                f"{parameter} must have shape (n_scans, n_features), but has "
                f"{np.ndim(values)} dimensions."
            )
        values = pd.DataFrame(values)
    if not values.columns.is_unique:
        duplicates = values.columns[values.columns.duplicated()].unique()
        raise InputError(
            f"{parameter} has duplicate column names: {format_truncated_list(duplicates)}. "
            "Make them unique."
        )
    return values


def to_numeric_array(values: pd.DataFrame) -> np.ndarray:
    """Return floats of shape (n_scans, n_features), without a copy if possible. NaN is missing."""
    dtypes = set(values.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return values.to_numpy(np.float32 if dtypes == {np.dtype(np.float32)} else float)
    numbers = values.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    check_cells(values, np.isnan(numbers) & values.notna().to_numpy(), "is not a number")
    return numbers


def check_cells(values: pd.DataFrame, is_invalid: np.ndarray, error_reason: str) -> None:
    """Raise InputError for the first cell in `is_invalid`, a mask with the shape of `values`."""
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise InputError(
            f"values, row {values.index[row]}, column {values.columns[column]}: "
            f"{values.iat[row, column]} {error_reason}. Correct it, or use NaN for a missing value."
        )


def align_rows(argument: Any, values: Any, parameter: str) -> Any:
    """Return `argument` in the row order of `values`: by label if both have labels."""
    if hasattr(values, "labelled_values"):  # Scans, whose module imports this one
        values = values.values
    if len(argument) != len(values):
        raise InputError(f"{parameter} has {len(argument)} rows, but values has {len(values)}.")
    has_labels = isinstance(argument, pd.Series | pd.DataFrame) and isinstance(values, pd.DataFrame)
    if not has_labels or argument.index.equals(values.index):
        return argument
    has_unique_labels = argument.index.is_unique and values.index.is_unique
    if has_unique_labels and argument.index.isin(values.index).all():
        return argument.loc[values.index]
    raise InputError(f"{parameter} and values have different row labels. Give both the same index.")


def to_control_mask(is_control: Any, values: Any) -> np.ndarray:
    """Return `is_control` as booleans of shape (n_scans,), in the row order of `values`."""
    if is_control is None:
        raise UsageError("is_control is missing. Give True or False for each scan.")
    flags = pd.Series(align_rows(is_control, values, "is_control"))
    invalid_flags = flags[~flags.isin([True, False])]
    if len(invalid_flags):
        raise InputError(
            f"is_control must be True or False for every scan, not {invalid_flags.iloc[0]!r}. "
            'Pass a comparison, such as diagnosis == "CN".'
        )
    return flags.to_numpy(bool)


def check_no_controls(is_control: Any) -> None:
    """Refuse `is_control` beside a Cohort, whose selection depends on its own controls."""
    if is_control is not None:
        raise UsageError(
            "A Cohort has its own controls. Omit is_control, or pass cohort.fitted as values."
        )


def to_covariate_frame(covariates: Any, values: Any, index: pd.Index) -> pd.DataFrame:
    """Return `covariates` aligned with `values` and labelled by `index`; no columns for None."""
    if covariates is None:
        return pd.DataFrame(index=index)
    table = pd.DataFrame(align_rows(covariates, values, "covariates"))
    return to_frame(table, "covariates").set_axis(index)
