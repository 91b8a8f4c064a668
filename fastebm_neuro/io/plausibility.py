"""Detect implausible regional values. Each scan is checked independently of the others."""

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.exceptions import InputError, format_option

# In SUVR, mm and mm3. Wide enough for advanced disease and for partial-volume correction.
VALUE_BOUNDS = {"suvr": (0.03, 20.0), "thickness": (0.5, 7.0), "volume": (10.0, 2e5)}
MEDIAN_BOUNDS = {"suvr": (0.3, 6.0), "thickness": (1.0, 5.0), "volume": (200.0, 5e4)}
MAX_DECILE_RATIO = 3.0  # above a scan's ninth decile, or below its first
MIN_REGIONS_FOR_DECILES = 20


def screen_regional_values(
    regional_values: pd.DataFrame, measure: str, atlas: Atlas, input_name: str
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a mask of the implausible values, and by scan the reason it is unusable, or NaN.

    `regional_values` and the mask have shape (n_scans, n_regions).
    """
    values = regional_values.to_numpy()
    observed_counts = (~np.isnan(values)).sum(axis=1)
    sorted_values = np.pad(values, [(0, 0), (0, 1)], constant_values=np.nan)  # never zero-width
    sorted_values.sort()

    def get_quantile(probability: float) -> np.ndarray:
        ranks = np.round(probability * (observed_counts - 1)).astype(int)
        return sorted_values[np.arange(len(values)), ranks]

    medians = get_quantile(0.5)
    min_median, max_median = MEDIAN_BOUNDS[measure]
    is_implausible_scan = (medians < min_median) | (medians > max_median)
    if is_implausible_scan.sum() > (observed_counts > 0).sum() / 2:
        raise InputError(
            f"{input_name}: the median value is {np.nanmedian(medians):.4g}, where {measure} lies "
            f"between {min_median:g} and {max_median:g}. Check the units, or change "
            f"{format_option('measure')}."
        )

    min_value, max_value = VALUE_BOUNDS[measure]
    is_implausible = (values < min_value) | (values > max_value)
    # Regional volumes differ a hundredfold, and a single vertex can be a true extreme.
    if measure != "volume" and not atlas.parent:
        is_extreme = values > MAX_DECILE_RATIO * get_quantile(0.9)[:, None]
        is_extreme |= values < get_quantile(0.1)[:, None] / MAX_DECILE_RATIO
        is_implausible |= is_extreme & (observed_counts >= MIN_REGIONS_FOR_DECILES)[:, None]
    is_implausible &= ~is_implausible_scan[:, None]

    error_reasons = pd.Series(np.nan, regional_values.index, object)
    valid_counts = observed_counts - is_implausible.sum(axis=1)
    error_reasons[valid_counts < values.shape[1] / 2] = "most regions have no value"
    error_reasons[is_implausible_scan] = [
        f"a median of {median:.4g} is implausible for {measure}"
        for median in medians[is_implausible_scan]
    ]
    mask = pd.DataFrame(is_implausible, regional_values.index, regional_values.columns)
    return mask, error_reasons


def list_masked_cells(
    values: pd.DataFrame, mask: pd.DataFrame, scans: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each true cell of `mask`: its scan, its column's `name` and its `value`."""
    rows, columns = np.nonzero(mask.to_numpy(bool))
    cells = scans.iloc[rows][["participant_id", "session", "location"]]
    return cells.assign(name=values.columns[columns], value=values.to_numpy()[rows, columns])
