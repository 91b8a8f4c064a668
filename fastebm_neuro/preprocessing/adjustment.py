"""Estimate covariate effects and z-score scales from the controls."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.preprocessing.covariates import Covariate
from fastebm_neuro.preprocessing.regression import (
    LeastSquaresSolver,
    find_complete_features,
    group_features,
    predict_values,
    split_columns,
)

MIN_RESIDUAL_DEGREES = 5  # controls beyond one for each unpenalized coefficient
MAX_Z_SCORE = 1e6
FLOOR_PATIENT_RMS_Z = 3.0  # the patients' root-mean-square z-score if all controls have one value
MAX_PENALTY_FEATURES = 200  # from which the ridge penalties are estimated
VARIANCE_RATIO_BOUNDS = (0.01, 20.0)  # between small levels over within them


@dataclass(frozen=True)
class Adjustment:
    """A linear model of each feature in the controls.

    Attributes
    ----------
    coefficients
        Shape (1 + n_terms, n_features), the intercept first, in the features' units.
    is_adjusted
        Same shape: whether the feature's model has the term.
    scale
        The SD of the controls' residuals, shape (n_features,).
    control_counts
        Same shape as `coefficients`: the controls that determine each. None for a loaded model.
    """

    features: tuple[Hashable, ...]
    covariates: tuple[Covariate, ...]
    coefficients: np.ndarray
    is_adjusted: np.ndarray
    scale: np.ndarray
    control_counts: np.ndarray | None = None

    @property
    def terms(self) -> list[str]:
        return [term for covariate in self.covariates for term in covariate.terms]

    @property
    def is_fixed_effect(self) -> np.ndarray:
        """By row of `coefficients`: False for the shrunken effect of a small level."""
        is_small = [flag for covariate in self.covariates for flag in covariate.is_small_term]
        return ~np.array([False, *is_small])

    def select_terms(self, mask: np.ndarray) -> "Adjustment":
        """Keep the rows of `coefficients` in `mask`, which can omit only small levels."""
        kept_terms = {term for term, is_kept in zip(self.terms, mask[1:], strict=True) if is_kept}
        covariates = []
        for covariate in self.covariates:
            small_levels = tuple(
                level
                for level in covariate.small_levels
                if f"{covariate.name}: {level}" in kept_terms
            )
            covariates.append(replace(covariate, small_levels=small_levels))
        return Adjustment(
            self.features,
            tuple(covariates),
            self.coefficients[mask],
            self.is_adjusted[mask],
            self.scale,
        )

    def suppress_small_effects(self) -> "Adjustment":
        """Remove the effects that are estimated from so few controls as to disclose them."""
        if self.control_counts is None:
            return self
        is_safe = self.control_counts >= MIN_GROUP_SIZE
        suppressed = replace(
            self,
            coefficients=np.where(is_safe, self.coefficients, 0),
            is_adjusted=self.is_adjusted & is_safe,
        )
        return suppressed.select_terms(self.is_fixed_effect | is_safe.any(1))

    def compute_zscores(self, values: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return float32 z-scores of (n_scans, n_features) `values`, given their design matrix."""
        z = np.empty(values.shape, np.float32)
        for block in split_columns(*values.shape):
            expected = predict_values(self.coefficients[:, block], design)
            scaled = (values[:, block].T - expected) / self.scale[block, None]
            z[:, block] = scaled.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=scaled).astype(np.float32).T
        return z


def fit_adjustment(
    values: np.ndarray,
    design: np.ndarray,
    control_count: int,
    covariates: tuple[Covariate, ...],
    names: pd.Index,
    covariate_for: Mapping[str, Sequence[Hashable]],
) -> Adjustment:
    """Regress each feature on the covariates, in the controls who have a value for it.

    `values` has shape (n_scans, n_features) and `design` (n_scans, 1 + n_terms). Their first
    `control_count` rows are the controls.
    """
    controls = values[:control_count]
    patients = values[control_count:]
    design = design[:control_count]
    _check_patient_counts(patients, names)
    is_adjusted = np.array(
        [np.ones(len(names), bool)]
        + [
            names.isin(covariate_for.get(covariate.name, names))
            for covariate in covariates
            for _ in covariate.terms
        ]
    )
    control_counts = np.tile(_count_controls(design)[:, None], len(names))
    is_complete = find_complete_features(controls, is_adjusted)
    for feature in np.flatnonzero(~is_complete).tolist():
        observed_design = design[~np.isnan(controls[:, feature])]
        is_adjusted[:, feature] &= ~_find_sparse_terms(observed_design, covariates)
        control_counts[:, feature] = _count_controls(observed_design)

    penalties = _estimate_penalties(controls, design, covariates)
    coefficients = np.zeros(is_adjusted.shape)
    scale = np.empty(len(names))
    for rows, group in group_features(controls, is_complete):
        terms = np.flatnonzero(is_adjusted[:, group[0]])
        subject = names[group[0]] if len(group) == 1 else "the features"
        solver = _build_solver(design[rows].take(terms, 1), penalties[terms], covariates, subject)
        for block in split_columns(control_count, len(group)):
            columns = group[block]
            coefficients[terms[:, None], columns], scale[columns] = solver.fit_values(
                _take_columns(controls, columns)[rows]
            )
    for feature in np.flatnonzero(scale <= 1e-10 * np.abs(coefficients[0])).tolist():
        scale[feature] = _compute_floor_scale(
            controls[:, feature], patients[:, feature], names[feature]
        )
    features = tuple(names.tolist())
    return Adjustment(features, covariates, coefficients, is_adjusted, scale, control_counts)


def _take_columns(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Select increasing `columns`, without a copy if they are consecutive."""
    is_consecutive = columns[-1] - columns[0] + 1 == len(columns)
    return values[:, columns[0] : columns[-1] + 1] if is_consecutive else values[:, columns]


def _check_patient_counts(patients: np.ndarray, names: pd.Index) -> None:
    """Refuse a feature whose statistics would disclose the few patients who have a value."""
    incomplete = np.flatnonzero(np.isnan(patients.sum(0)))
    counts = np.count_nonzero(~np.isnan(patients[:, incomplete]), axis=0)
    sparse_names = names[incomplete[counts < MIN_GROUP_SIZE]]
    if len(sparse_names):
        raise InputError(
            f"Under {MIN_GROUP_SIZE} patients have a value for "
            f"{format_truncated_list(sparse_names)}. Remove it from the features."
        )


def _find_sparse_terms(design: np.ndarray, covariates: Sequence[Covariate]) -> np.ndarray:
    """Mark the terms whose effect would be estimated from one to four of the rows of `design`.

    Without its term, a level is merged with the baseline level. A sparse baseline would put its
    controls' mean in the intercept, so the largest level is merged with it.
    """
    is_sparse = np.zeros(design.shape[1], bool)
    start = 1
    for covariate in covariates:
        terms = np.arange(start, start + len(covariate.terms) - len(covariate.small_levels))
        start += len(covariate.terms)
        columns = design[:, terms]
        if covariate.levels is None:
            modal_count = np.unique(columns, return_counts=True)[1].max(initial=0)
            is_sparse[terms] = 0 < len(design) - modal_count < MIN_GROUP_SIZE
        elif len(terms):
            counts = (columns == 1).sum(0)
            is_sparse[terms] = columns.any(0) & (counts < MIN_GROUP_SIZE)
            if 0 < len(design) - counts[~is_sparse[terms]].sum() < MIN_GROUP_SIZE:
                is_sparse[terms[counts.argmax()]] = True
    return is_sparse


def _count_controls(design: np.ndarray) -> np.ndarray:
    """Count the controls that determine each term: for an indicator, its smaller group."""
    is_fraction = ((design >= 0) & (design <= 1)).all(0)
    is_intercept = np.arange(design.shape[1]) == 0
    is_indicator = is_fraction & np.isin(design, (0, 1)).any(0) & ~is_intercept
    member_counts = (design == 1).sum(0)
    minority_counts = np.minimum(member_counts, len(design) - member_counts)
    return np.where(is_indicator, minority_counts, len(design))


def _compute_floor_scale(controls: np.ndarray, patients: np.ndarray, name: Hashable) -> float:
    """Take the scale from the patients for a score, such as CDR, that is constant in controls."""
    observed = controls[~np.isnan(controls)]
    rms_deviation = np.sqrt(np.nanmean((patients - observed[0]) ** 2))
    if np.ptp(observed) or not rms_deviation:
        cause = (
            "are fitted exactly by the covariates"
            if np.ptp(observed)
            else "have the same value, as the patients do"
        )
        raise InputError(
            f"Cannot z-score {name}: all {len(observed)} controls {cause}. Remove it from the "
            f"features (for a region, with {format_option('regions')})."
        )
    differing_count = np.count_nonzero(np.abs(patients - observed[0]) > 0)
    if differing_count < MIN_GROUP_SIZE:
        raise InputError(
            f"Cannot z-score {name}: all {len(observed)} controls have the same value, and its "
            f"scale would be estimated from the {differing_count} patients who differ; "
            f"{MIN_GROUP_SIZE} are needed. Remove it from the features."
        )
    return float(rms_deviation / FLOOR_PATIENT_RMS_Z)


def _estimate_penalties(
    values: np.ndarray, design: np.ndarray, covariates: Sequence[Covariate]
) -> np.ndarray:
    """Return each term's ridge penalty, shape (1 + n_terms,); 0 for a fixed effect.

    For small levels it is the variance within them over that between them, which gives the
    estimates of a random-intercept model.
    """
    covariate_indices = np.array(
        [-1]
        + [
            index if is_small else -1
            for index, covariate in enumerate(covariates)
            for is_small in covariate.is_small_term
        ]
    )
    is_fixed = covariate_indices < 0
    penalties = np.zeros(len(is_fixed))
    if is_fixed.all():
        return penalties
    values = values[:, get_evenly_spaced_indices(values.shape[1], MAX_PENALTY_FEATURES)]
    is_missing = np.isnan(values)
    values = np.where(is_missing, np.nansum(values, 0) / (~is_missing).sum(0).clip(1), values)
    residuals = values - design[:, is_fixed] @ np.linalg.lstsq(design[:, is_fixed], values)[0]
    for index in np.unique(covariate_indices[~is_fixed]):
        indicators = design[:, covariate_indices == index]
        counts = indicators.sum(0)
        means = indicators.T @ residuals / counts[:, None]
        degrees = max(len(design) - len(counts) - 1, 1)
        within_variance = ((residuals - indicators @ means) ** 2).sum(0) / degrees
        ratio = np.median((means**2).mean(0) / (within_variance + 1e-300)) - np.mean(1 / counts)
        penalties[covariate_indices == index] = 1 / np.clip(ratio, *VARIANCE_RATIO_BOUNDS)
    return penalties


def _build_solver(
    design: np.ndarray, penalties: np.ndarray, covariates: Sequence[Covariate], subject: Hashable
) -> LeastSquaresSolver:
    """Factorize `design`. Raise InputError, naming `subject`, if it cannot be estimated."""
    required_count = (penalties == 0).sum() + MIN_RESIDUAL_DEGREES
    if len(design) < required_count:
        raise InputError(
            f"Cannot adjust {subject}: {len(design)} controls have a value and {required_count} "
            "are needed. Add controls, use fewer covariates, or remove the feature."
        )
    solver = LeastSquaresSolver.from_design(design, penalties)
    if not solver.is_full_rank:
        names = format_truncated_list(covariate.name for covariate in covariates)
        raise InputError(
            f"Cannot adjust {subject}: among the controls, one of the covariates ({names}) is "
            f"constant or collinear with the others. Remove it from {format_option('covariates')}."
        )
    return solver
