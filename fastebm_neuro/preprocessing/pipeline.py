"""Turn scans into the models' input: canonically ordered z-scores and a feature selection."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.models.feature_selection import FeatureSelection, select_abnormal_features
from fastebm_neuro.preprocessing.adjustment import MAX_Z_SCORE, Adjustment, fit_adjustment
from fastebm_neuro.preprocessing.covariates import build_design_matrix, fit_covariate_encodings
from fastebm_neuro.preprocessing.regression import BLOCK_SIZE

MIN_CONTROLS = 10
MIN_PATIENTS = 5


@dataclass(frozen=True)
class PreprocessedData:
    """The input of a fit. Its arrays are in canonical order, which is independent of the input's.

    Attributes
    ----------
    scans, input_is_control
        Every scan that the fit received, and their control mask, in the input's order.
    row_indices, column_indices
        For each row and column of `z`, its index in `scans.values`.
    z
        The adjusted z-scores, shape (n_fitted, n_features).
    design
        The design matrix without the small levels, shape (n_fitted, 1 + n_fixed_terms).
    """

    scans: Scans
    input_is_control: np.ndarray
    row_indices: np.ndarray
    column_indices: np.ndarray
    z: np.ndarray
    design: np.ndarray
    adjustment: Adjustment
    feature_selection: FeatureSelection

    @property
    def is_control(self) -> np.ndarray:
        """The control mask of the rows of `z`."""
        return self.feature_selection.is_control

    @property
    def values(self) -> pd.DataFrame:
        return self.scans.values

    @property
    def is_fitted(self) -> np.ndarray:
        """By row of `scans`: whether `z` has it."""
        return np.isin(np.arange(len(self.values)), self.row_indices)

    def select_rows(self, indices: np.ndarray, is_selected: np.ndarray) -> "PreprocessedData":
        """Keep the rows `indices` of `z`, with the same adjustment and the feature mask given."""
        z = self.z[indices]
        design = self.design[indices]
        selection = select_abnormal_features(
            z, self.is_control[indices], design, self.feature_selection.directions
        )
        input_rows = self.row_indices[indices]
        sorted_rows = np.sort(input_rows)
        return replace(
            self,
            scans=self.scans.select_rows(sorted_rows),
            input_is_control=self.input_is_control[sorted_rows],
            row_indices=np.searchsorted(sorted_rows, input_rows),
            z=z,
            design=design,
            feature_selection=replace(
                selection,
                stated_directions=self.feature_selection.stated_directions,
                preset_selection=is_selected,
            ),
        )

    def get_zscores(self, names: Any) -> pd.DataFrame:
        """Return the z-scores of the features `names`, with a row for each of `scans`."""
        columns = pd.Index(self.adjustment.features, tupleize_cols=False).get_indexer(names)
        return self.to_scan_frame(self.z[:, columns]).set_axis(names, axis=1)

    def to_scan_frame(self, table: Any) -> pd.DataFrame:
        """Reorder and label rows that follow `z`. A scan that was not fitted gets NaN."""
        frame = pd.DataFrame(table).set_axis(self.row_indices).reindex(range(len(self.values)))
        return frame.set_axis(self.values.index)

    def to_feature_frame(self, table: Any) -> pd.DataFrame:
        """Reorder and label rows that follow the columns of `z`."""
        frame = pd.DataFrame(table, copy=False).take(np.argsort(self.column_indices))
        return frame.set_axis(self.values.columns)


def preprocess_scans(
    scans: Scans, is_control: np.ndarray, is_included: np.ndarray
) -> PreprocessedData:
    """Sort the scans in `is_included` canonically, z-score them, and select abnormal features."""
    included = scans if is_included.all() else scans.select_rows(is_included)
    control_mask = is_control[is_included]
    _check_group_sizes(control_mask)
    covariates = fit_covariate_encodings(included.covariates, control_mask)
    design = build_design_matrix(covariates, included.covariates)

    values, rows, columns, magnitudes = _sort_canonically(included.values, design, control_mask)
    design = design[rows]
    control_mask = control_mask[rows]
    names = included.values.columns[columns]
    control_count = control_mask.sum()
    is_unobserved = np.isnan(values[control_count:]).all(0)
    if is_unobserved.any():
        raise InputError(
            f"No patient has a value for {format_truncated_list(names[is_unobserved])}. Remove it "
            "from the features."
        )
    adjustment = fit_adjustment(
        values, design, control_count, covariates, names, scans.covariate_for
    )
    _check_magnitudes(magnitudes, adjustment)
    z = adjustment.compute_zscores(values, design)
    del values  # twice the size of z
    design = design[:, adjustment.is_fixed_effect]
    directions = scans.features["direction"].to_numpy()[columns]
    return PreprocessedData(
        scans=scans,
        input_is_control=is_control,
        row_indices=np.flatnonzero(is_included)[rows],
        column_indices=columns,
        z=z,
        design=design,
        adjustment=adjustment,
        feature_selection=select_abnormal_features(z, control_mask, design, directions),
    )


def _check_group_sizes(is_control: np.ndarray) -> None:
    for group, count, min_count in [
        ("controls", is_control.sum(), MIN_CONTROLS),
        ("patients", (~is_control).sum(), MIN_PATIENTS),
    ]:
        if count < min_count:
            raise InputError(
                f"The cohort has {count or 'no'} {group}, and a fit needs at least {min_count}. "
                f"Add {group}, or check which scans are marked as controls."
            )


def _check_magnitudes(magnitudes: np.ndarray, adjustment: Adjustment) -> None:
    """Refuse a feature whose largest absolute value is too far from the controls to z-score."""
    deviations = magnitudes - np.abs(adjustment.coefficients[0])
    if (deviations > MAX_Z_SCORE * adjustment.scale).any():
        name = adjustment.features[np.argmax(deviations / adjustment.scale)]
        raise InputError(
            f"{name} has a value over {MAX_Z_SCORE:g} SDs from the controls. Check its units, and "
            "leave missing values empty."
        )


def _sort_canonically(
    table: pd.DataFrame, design: np.ndarray, is_control: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the sorted values, the row and column orders, and each column's largest magnitude."""
    by_feature = checks.to_numeric_array(table).T
    maxima = np.fmax.reduce(by_feature, 1)
    minima = np.fmin.reduce(by_feature, 1)
    if np.isinf([maxima, minima]).any():
        checks.check_cells(table, np.isinf(by_feature.T), "is not finite")
    names = np.array(list(map(str, table.columns.tolist())))
    columns = np.lexsort([names, minima, maxima])
    by_feature = by_feature[columns]
    rows = _compute_row_order(by_feature, design, is_control, table.index)
    for block in np.array_split(by_feature, by_feature.size // BLOCK_SIZE + 1):
        block[:] = block.take(rows, axis=1)
    return by_feature.T, rows, columns, np.maximum(maxima, -minima)[columns]


def _compute_row_order(
    by_feature: np.ndarray, design: np.ndarray, is_control: np.ndarray, index: pd.Index
) -> np.ndarray:
    """Sort controls first and then by content, so that rounding is independent of input order."""
    totals = by_feature.sum(0)
    if np.isnan(totals).any():
        is_empty = np.isnan(by_feature).all(0)
        if is_empty.any():
            raise InputError(
                f"values, row {index[is_empty][0]}: every value is missing. Drop the row."
            )
        totals = np.nansum(by_feature, 0)
    keys = [*design.T, totals, ~is_control]
    if len(np.unique(totals)) < len(totals):
        # Only identical rows tie under random weights, and their order does not matter.
        weights = np.random.default_rng(0).random(len(by_feature))
        keys.insert(0, weights @ np.where(np.isnan(by_feature), np.pi, by_feature))
    return np.lexsort(keys)
