"""Check and align the arguments of validation functions."""

from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.input_checks import align_rows
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import InputError


def check_has_order(model: Model) -> None:
    """Raise InputError if no feature of `model` is abnormal."""
    if not model.order:
        raise InputError(
            "The model has no order to validate, since no feature is abnormal in its cohort."
        )


def align_to_scans(model: FittedModel, values: Any, parameter_name: str) -> Any:
    """Return per-scan `values` as a Series or DataFrame indexed like `model.scans`."""
    aligned = align_rows(values, model.preprocessed.values, parameter_name)
    if not isinstance(aligned, pd.DataFrame):
        aligned = pd.Series(aligned)
    return aligned.set_axis(model.scans.index)


def get_fitted_control_mask(model: FittedModel) -> pd.Series:
    """Return a mask of the controls that are in the fit, indexed like `model.scans`."""
    data = model.preprocessed
    return pd.Series(data.input_is_control & data.is_fitted, model.scans.index)


def check_values(values: pd.Series, is_valid: pd.Series, parameter: str, expected: str) -> None:
    """Raise InputError for the first of `values` that is not in the mask `is_valid`."""
    invalid_values = values[~is_valid.to_numpy(bool)]
    if len(invalid_values):
        raise InputError(
            f"{parameter} is {invalid_values.iloc[0]} in row {invalid_values.index[0]}, but must "
            f"be {expected}. Correct it, or drop the row."
        )


def convert_to_numbers(values: pd.Series, parameter: str) -> pd.Series:
    """Return floats, with NaN for a missing value. Any other non-finite one raises InputError."""
    numbers = pd.to_numeric(values.astype(object), errors="coerce").astype(float)
    check_values(values, np.isfinite(numbers) | values.isna(), parameter, "a finite number")
    return numbers
