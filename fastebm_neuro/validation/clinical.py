"""Association of stage with diagnosis and clinical scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.resampling import draw_bootstrap_counts
from fastebm_neuro.validation.answer import Answer, AnswerKind
from fastebm_neuro.validation.inputs import align_to_scans, get_fitted_control_mask
from fastebm_neuro.validation.metrics import compute_percentile_interval

MIN_DEGREES_OF_FREEDOM = 10  # for a partial correlation
N_RESAMPLES = 200

# (predictor, outcome, weights of shape (n_resamples, n_people)) -> one value per resample
WeightedStatistic = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
TableRows = dict[str, dict[str, float]]


def stage_meaning(
    model: FittedModel, diagnosis: Any = None, clinical: pd.DataFrame | None = None
) -> Answer:
    """Relate stage to diagnosis and clinical scores, with the meta-temporal SUVR as a baseline.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    diagnosis
        The diagnosis of each of the model's scans. By default, all patients form one group.
    clinical
        Numeric scores, one row per scan. Correlations are adjusted for the model's covariates.

    Returns
    -------
    Answer
        Its table has an AUC for each diagnosis and a partial correlation for each score.
    """
    predictors = _build_predictors(model)
    rng = np.random.default_rng(0)
    auc_rows = _compute_auc_rows(model, predictors, diagnosis, rng)
    correlation_rows = {}
    if clinical is not None:
        correlation_rows = _compute_correlation_rows(model, predictors, clinical, rng)
    if not auc_rows and not correlation_rows:
        raise InputError(
            f"No diagnosis has {MIN_GROUP_SIZE} staged patients, and no clinical score has enough "
            "values to correlate with stage."
        )
    table = pd.DataFrame(auc_rows | correlation_rows).T.rename_axis("measure")
    n_significant = sum(row["low"] > 0.5 for row in auc_rows.values())
    n_significant += sum(row["low"] > 0 or row["high"] < 0 for row in correlation_rows.values())
    yes = bool(n_significant)
    text = (
        f"Stage was significantly associated with {n_significant} of {len(table)} clinical "
        "measures."
    )
    if "meta_temporal" in predictors:
        n_stronger = (table["difference_low"] > 0).sum()
        n_weaker = (table["difference_high"] < 0).sum()
        text += (
            " Compared with the meta-temporal SUVR, the association was significantly stronger "
            f"for {n_stronger} and weaker for {n_weaker}."
        )
    question = "Is stage associated with clinical measures?"
    return Answer(AnswerKind.STAGE_MEANING, question, yes, text, table)


def _build_predictors(model: FittedModel) -> pd.DataFrame:
    """Return each fitted scan's stage and, if the model gives one, its meta-temporal SUVR."""
    data = model.preprocessed
    predictors = pd.DataFrame({"stage": model.scans["stage"].where(data.is_fitted)})
    if model.tau_cutoffs and model.tau_summaries["meta_temporal_suvr"].notna().any():
        predictors["meta_temporal"] = model.tau_summaries["meta_temporal_suvr"].to_numpy()
    return predictors


def _compute_auc_rows(
    model: FittedModel, predictors: pd.DataFrame, diagnosis: Any, rng: np.random.Generator
) -> TableRows:
    is_control = get_fitted_control_mask(model).to_numpy()
    is_complete = predictors.notna().all(axis=1).to_numpy()
    if diagnosis is None:
        labels = pd.Series("patients", predictors.index)
    else:
        labels = align_to_scans(model, diagnosis, "diagnosis")
    sizes = labels[is_complete & ~is_control].value_counts()
    rows = {}
    for label in sorted(sizes.index[sizes >= MIN_GROUP_SIZE], key=str):
        is_included = is_complete & (is_control | (labels == label)).to_numpy()
        rows[f"AUC, {label} against controls"] = _bootstrap_statistic(
            _compute_weighted_auc,
            predictors.to_numpy(float)[is_included],
            ~is_control[is_included],
            rng,
        )
    return rows


def _compute_correlation_rows(
    model: FittedModel, predictors: pd.DataFrame, clinical: pd.DataFrame, rng: np.random.Generator
) -> TableRows:
    is_complete = predictors.notna().all(axis=1).to_numpy()
    design = model.preprocessed.to_scan_frame(model.preprocessed.design).to_numpy()
    scores = align_to_scans(model, clinical, "clinical")
    # A score that was fitted as a feature would be correlated with stage by construction.
    fitted_names = set(map(normalize_label, model.events.index))
    scores = scores.loc[:, [normalize_label(name) not in fitted_names for name in scores]]
    rows = {}
    for name, score in scores.astype(float).items():
        is_included = is_complete & score.notna().to_numpy()
        degrees_of_freedom = is_included.sum() - design.shape[1]
        if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM or score[is_included].nunique() < 2:
            continue
        values = np.column_stack([score[is_included], predictors.to_numpy(float)[is_included]])
        residuals = values - design[is_included] @ np.linalg.lstsq(design[is_included], values)[0]
        rows[f"Partial correlation with {name}"] = _bootstrap_statistic(
            _compute_weighted_correlation, residuals[:, 1:], residuals[:, 0], rng
        )
    return rows


def _bootstrap_statistic(
    statistic: WeightedStatistic,
    predictors: np.ndarray,
    outcome: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Return one row of the table. `predictors` has stage in column 0, then any baseline."""
    n_people = len(outcome)
    counts = [draw_bootstrap_counts(n_people, rng) for _ in range(N_RESAMPLES)]
    weights = np.vstack([np.ones(n_people), *counts])  # row 0 gives the point estimate
    order = np.lexsort([*predictors.T, outcome])  # makes the result independent of row order
    estimates = [statistic(predictor[order], outcome[order], weights) for predictor in predictors.T]
    low, high = compute_percentile_interval(estimates[0][1:])
    row = {"people": n_people, "stage_estimate": estimates[0][0], "low": low, "high": high}
    if len(estimates) > 1:
        differences = np.abs(estimates[0]) - np.abs(estimates[1])
        row["meta_temporal_estimate"] = estimates[1][0]
        row["difference_low"], row["difference_high"] = compute_percentile_interval(differences[1:])
    return row


def _compute_weighted_auc(
    predictor: np.ndarray, is_case: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the Mann-Whitney AUC for each row of `weights`. A tie counts one half."""
    order = np.argsort(predictor)
    cases = order[is_case[order]]
    controls = order[~is_case[order]]
    cumulative_weights = np.zeros((len(weights), len(controls) + 1))
    weights.take(controls, 1).cumsum(1, out=cumulative_weights[:, 1:])
    n_below = predictor[controls].searchsorted(predictor[cases], "left")
    n_at_or_below = predictor[controls].searchsorted(predictor[cases], "right")
    control_weights = cumulative_weights.take(n_below, 1) + cumulative_weights.take(
        n_at_or_below, 1
    )
    case_weights = weights.take(cases, 1)
    u_statistics = np.einsum("ij,ij->i", case_weights, control_weights) / 2
    return u_statistics / np.maximum(case_weights.sum(1) * cumulative_weights[:, -1], 1)


def _compute_weighted_correlation(
    predictor: np.ndarray, score: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return Pearson's r for each row of `weights`. Each row sums to the number of people."""
    x = predictor - (weights @ predictor / len(predictor))[:, None]
    y = score - (weights @ score / len(score))[:, None]
    variance_products = (weights * x * x).sum(1) * (weights * y * y).sum(1)
    return (weights * x * y).sum(1) / np.sqrt(variance_products + 1e-300)
