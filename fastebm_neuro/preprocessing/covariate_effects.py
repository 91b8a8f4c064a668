"""Tabulate the covariates' effects in the controls, with their uncertainty."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fastebm_neuro.preprocessing.adjustment import Adjustment
from fastebm_neuro.preprocessing.regression import (
    LeastSquaresSolver,
    find_complete_features,
    group_features,
)


def tabulate_covariate_effects(
    adjustment: Adjustment, z: np.ndarray, design: np.ndarray, feature_order: np.ndarray
) -> pd.DataFrame:
    """Return a row for each feature and term: the effect in raw units, its 95% CI and t test.

    `z` (n_controls, n_features) and `design` (n_controls, 1 + n_terms) are the controls'.
    """
    positions, terms = np.nonzero(adjustment.is_adjusted[1:, feature_order].T)
    features = feature_order[positions]
    effects = adjustment.coefficients[1 + terms, features]
    errors = _compute_standard_errors(adjustment, z, design)[1 + terms, features]
    control_counts = (~np.isnan(z)).sum(0)
    degrees = (control_counts - adjustment.is_adjusted.sum(0))[features]
    margins = stdtrit(degrees, 0.975) * errors
    return pd.DataFrame(
        {
            "name": [adjustment.features[index] for index in features],
            "term": np.array(adjustment.terms, object)[terms],
            "effect": effects,
            "standard_error": errors,
            "low": effects - margins,
            "high": effects + margins,
            "p_value": 2 * stdtr(degrees, -np.abs(effects / errors)),
            "controls": control_counts[features],
        }
    )


def _compute_standard_errors(
    adjustment: Adjustment, z: np.ndarray, design: np.ndarray
) -> np.ndarray:
    """Return shape (1 + n_terms, n_features); NaN where a feature lacks the term."""
    errors = np.full(adjustment.coefficients.shape, np.nan)
    is_complete = find_complete_features(z, adjustment.is_adjusted)
    for rows, features in group_features(z, is_complete):
        terms = np.flatnonzero(adjustment.is_adjusted[:, features[0]])
        solver = LeastSquaresSolver.from_design(design[rows][:, terms], np.zeros(len(terms)))
        errors[terms[:, None], features] = solver.compute_standard_errors(
            adjustment.scale[features]
        )
    return errors
