"""Score test for a difference in event timing between groups, matched on disease time."""

from dataclasses import dataclass

import numpy as np
import scipy

from fastebm_neuro.models.linearization import Linearization

MIN_SCANS_PER_BIN = 40
MAX_TIME_BINS = 12
N_SIGN_FLIPS = 1999
RIDGE_PENALTY = 1.0  # as a fraction of each feature's score variance
LEAD_THRESHOLD = 2.0  # in standard errors: smaller leads are shrunk. Set on simulated cohorts.
N_DECONVOLUTION_ITERATIONS = 20
MAX_CONFOUNDERS = 2  # combinations of covariates and other groups, for each tested group
NORMAL_RISE_SD = 1.0  # z-score scale of the expected increase up to which a value counts as normal
LEVEL_PRIOR_SD = 1.0  # z-score


@dataclass(frozen=True)
class GroupLeads:
    """How much earlier each event is in each group than in the rest, in units of disease time."""

    leads: np.ndarray  # (n_groups, n_selected_features)
    standard_errors: np.ndarray  # (n_groups, n_selected_features)
    p_value: float  # for the null hypothesis that every lead is 0


def assign_time_bins(time: np.ndarray) -> np.ndarray:
    """Assign each `time` to a quantile bin; return zero-based bin indices."""
    n_bins = np.clip(len(time) // MIN_SCANS_PER_BIN, 1, MAX_TIME_BINS)
    return np.searchsorted(np.quantile(time, np.arange(1, n_bins) / n_bins), time)


def estimate_group_levels(linear: Linearization, membership: np.ndarray) -> np.ndarray:
    """Return each group's normal level minus the overall one, shape (n_groups, n_features).

    `membership` has shape (n_scans, n_groups). Residuals are weighted towards pre-event values.
    """
    weights = linear.precision * np.exp(-((linear.trajectory / NORMAL_RISE_SD) ** 2))
    prior_precision = LEVEL_PRIOR_SD**-2
    overall = (weights * linear.residuals).sum(0) / (weights.sum(0) + prior_precision)
    sums = membership.T @ (weights * (linear.residuals - overall))
    return sums / (membership.T @ weights + prior_precision)


def estimate_group_leads(
    linear: Linearization,
    membership: np.ndarray,
    covariates: np.ndarray,
    is_selected: np.ndarray,
    patterns: np.ndarray,
    rng: np.random.Generator,
) -> GroupLeads:
    """Run an efficient score test of each group's event times, within bins of disease time.

    `membership` has shape (n_scans, n_groups), and may omit the last group. `covariates`
    (n_scans, n_terms) has every column whose estimated effect was removed from the values.
    `is_selected` marks the features to test. The effects of groups and covariates on normal levels
    and on amplitudes are nuisance parameters, so an error in those estimates, which a whole group
    shares, does not enter the score.

    A large difference between groups is itself fitted as one of the timing `patterns`
    (n_patterns, n_features), which absorbs most of its score. So the p-value is the smaller of
    those over all features and along the patterns, calibrated on the same sign flips.
    """
    is_affected = linear.time > 0
    bin_index = np.zeros(len(membership), int)
    bin_index[is_affected] = 1 + assign_time_bins(linear.time[is_affected])
    contrasts = _centre_within_bins(membership.astype(float), bin_index)
    design = np.hstack([contrasts, _centre_within_bins(covariates, bin_index)])
    factors = linear.compute_low_rank_precision(linear.amplitude_sd)
    residuals = _centre_within_bins(linear.apply_precision(linear.residuals, factors), bin_index)
    # Centring shrinks the residual variance in a bin of n scans by (n - 1) / n, but not the
    # variance of their contrast.
    bin_sizes = np.bincount(bin_index)[bin_index]
    inflation = np.sqrt(bin_sizes / (bin_sizes - 1).clip(1))
    random_signs = rng.choice([-1.0, 1.0], (N_SIGN_FLIPS, len(bin_index)))
    flips = np.vstack([np.ones(len(bin_index)), inflation * random_signs])  # row 0 is observed
    statistics = np.zeros((2, len(flips)))
    leads = []
    standard_errors = []
    for contrast in contrasts.T:
        terms = [contrast, *_select_confounders(contrast, design, bin_index).T]
        derivatives = np.array(
            [contrast[:, None] * linear.slope]
            + [term[:, None] * np.ones_like(linear.trajectory) for term in terms]
            + [term[:, None] * linear.trajectory for term in terms]
        )
        scores, information = _compute_efficient_scores(
            derivatives, residuals, linear.precision, factors
        )
        scores = scores[:, is_selected]
        information = information[np.ix_(is_selected, is_selected)]
        score_sd = np.sqrt(inflation**2 @ scores**2) + 1e-12
        standard_errors.append(score_sd / (np.diag(information) + 1e-12))
        leads.append(_deconvolve_leads(scores.sum(0), information, standard_errors[-1]))
        # Sign flips preserve each scan's variance, unlike a permutation of the labels.
        statistics[0] += _compute_quadratic_forms(scores / score_sd, flips, RIDGE_PENALTY)
        statistics[1] += _compute_quadratic_forms(scores @ patterns[:, is_selected].T, flips, 1e-9)
    ranks = scipy.stats.rankdata(-statistics.round(9), "max", axis=1).min(axis=0)
    p_value = float(np.mean(ranks <= ranks[0]))
    return GroupLeads(np.array(leads), np.array(standard_errors), p_value)


def _compute_quadratic_forms(scores: np.ndarray, flips: np.ndarray, ridge: float) -> np.ndarray:
    """Return the statistic of (n_scans, n_terms) `scores` under each row of `flips`."""
    sums = flips @ scores
    covariance = scores.T @ scores + ridge * np.eye(scores.shape[1])
    return np.vecdot(sums @ np.linalg.inv(covariance), sums)


def _centre_within_bins(values: np.ndarray, bin_index: np.ndarray) -> np.ndarray:
    """Subtract from each row of `values` (n_scans, n_columns) the mean of its bin."""
    membership = (bin_index == np.unique(bin_index)[:, None]).astype(float)
    return values - membership.T @ (membership @ values / membership.sum(1, keepdims=True))


def _select_confounders(
    contrast: np.ndarray, design: np.ndarray, bin_index: np.ndarray
) -> np.ndarray:
    """Return up to MAX_CONFOUNDERS combinations of `design`'s columns: (n_scans, n_combinations).

    A combination affects the score only if its covariance with `contrast` varies between bins.
    Keeping those that vary most bounds the cost for a design with many sites.
    """
    basis = scipy.linalg.orth(design / np.linalg.norm(design, axis=0).clip(1e-9), rcond=1e-6)
    basis = basis @ scipy.linalg.null_space(contrast[None] @ basis)
    covariances = ((bin_index == np.unique(bin_index)[:, None]) * contrast) @ basis
    return basis @ np.linalg.svd(covariances, full_matrices=False)[2][:MAX_CONFOUNDERS].T


def _compute_efficient_scores(
    derivatives: np.ndarray, residuals: np.ndarray, precision: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Project the nuisance parameters out of the scores of the tested ones.

    `derivatives` (n_parameters, n_scans, n_features) differentiates each value's mean by each of
    its feature's parameters, the tested one first. `residuals` are already multiplied by the scans'
    precision matrices, diag(precision) - factors @ factors.T. Returns the scores
    (n_scans, n_features) and their information matrix (n_features, n_features).
    """
    n_parameters, _, n_features = derivatives.shape
    features = np.arange(n_features)
    blocks = np.zeros((n_parameters, n_features) * 2)
    blocks[:, features, :, features] = np.einsum(
        "asf,bsf->fab", derivatives * precision, derivatives
    )
    information = blocks.reshape(n_parameters * n_features, -1)
    columns = np.hstack(list(derivatives))
    for factor in np.moveaxis(factors, 2, 0):
        loadings = columns * np.tile(factor, n_parameters)
        information -= loadings.T @ loadings
    scores = columns * np.tile(residuals, n_parameters)
    tested = slice(n_features)
    nuisance = slice(n_features, None)
    # A constant feature has no amplitude, and so a zero row.
    ridge = np.diag(1e-8 * np.diag(information)[nuisance] + 1e-12)
    projection = np.linalg.solve(
        information[nuisance, nuisance] + ridge, information[nuisance, tested]
    )
    return (
        scores[:, tested] - scores[:, nuisance] @ projection,
        information[tested, tested] - information[tested, nuisance] @ projection,
    )


def _deconvolve_leads(
    score: np.ndarray, information: np.ndarray, standard_errors: np.ndarray
) -> np.ndarray:
    """Estimate leads (n_features,), removing the leakage from other features' large leads.

    A scan's disease time absorbs part of a feature's lead, so concurrent features appear to lag.
    """
    diagonal = np.diag(information) + 1e-12
    marginal_leads = score / diagonal
    leads = marginal_leads
    for _ in range(N_DECONVOLUTION_ITERATIONS):
        shrunk = leads * -np.expm1(-((leads / standard_errors / LEAD_THRESHOLD) ** 2))
        leads = (leads + marginal_leads + shrunk - information @ shrunk / diagonal) / 2
    return leads
