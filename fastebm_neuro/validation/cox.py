"""Cox proportional hazards models, and their cross-validated concordance."""

from dataclasses import dataclass

import numpy as np
import scipy

N_FOLDS = 5
N_REPEATS = 10  # with one split, a difference in concordance has a Monte Carlo SD near 0.01
RIDGE = 0.1  # the precision of a normal prior on each log hazard ratio of a training fold
MAX_LOG_HAZARD = 300
STEP_TOLERANCE = 1e-2  # of a Newton step, whose remaining error is about its square
MAX_ITERATIONS = 50
GRADIENT_TOLERANCE = 1e-3
MAX_STANDARD_ERROR = 2.5  # of a log hazard ratio; separation gives a far larger one
MAX_PAIRS_PER_CHUNK = 1 << 22


@dataclass(frozen=True)
class SurvivalData:
    """Arrays of shape (n_people,). `strata` holds integer codes."""

    durations: np.ndarray
    events: np.ndarray
    strata: np.ndarray

    def select_rows(self, rows: np.ndarray) -> "SurvivalData":
        return SurvivalData(self.durations[rows], self.events[rows], self.strata[rows])


@dataclass(frozen=True)
class Concordance:
    """Harrell's C in each repeat of a cross-validation; NaN if it has no comparable pair."""

    estimates: np.ndarray  # (n_repeats,)
    influences: np.ndarray  # (n_repeats, n_people); their squares sum to a repeat's variance

    def compute_difference(self, other: "Concordance") -> tuple[float, float]:
        """Return the mean of this minus `other`, and its standard error.

        The influences treat the coefficients as fixed, so the variance between repeats is added.
        """
        differences = self.estimates - other.estimates
        variances = ((self.influences - other.influences) ** 2).sum(1)
        return differences.mean(), np.sqrt(variances.mean() + differences.var(ddof=1))


def fit_cox(data: SurvivalData, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log hazard ratios of the columns of `design`, and their standard errors.

    Both are NaN for a term that is not identified, by separation or collinearity, and for all
    terms if the fit does not converge. The columns must have a scale of about 1.
    """
    result = _maximize_likelihood(data, design)
    covariance = np.linalg.inv(result.hess + 1e-8 * np.eye(design.shape[1]))
    errors = np.sqrt(np.abs(np.diag(covariance)))
    is_converged = np.abs(covariance @ result.jac) < 0.01 * errors
    is_valid = is_converged & (errors < MAX_STANDARD_ERROR)
    return np.where(is_valid, result.x, np.nan), np.where(is_valid, errors, np.nan)


def assign_folds(events: np.ndarray) -> np.ndarray:
    """Return random folds with balanced numbers of events, shape (N_REPEATS, n_people)."""
    keys = np.random.default_rng(0).random((N_REPEATS, len(events))) + events
    return keys.argsort().argsort() % N_FOLDS


def predict_held_out_risks(data: SurvivalData, design: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return log relative hazards from models of the other folds, in the shape of `folds`."""
    risks = np.zeros(folds.shape)
    if design.shape[1]:
        for repeat, fold in np.ndindex(len(folds), N_FOLDS):
            is_test = folds[repeat] == fold
            coefficients = _fit_ridge_cox(data.select_rows(~is_test), design[~is_test])
            risks[repeat, is_test] = design[is_test] @ coefficients
    return risks.round(10)  # equal rows of `design` must tie


def compute_concordance(data: SurvivalData, risks: np.ndarray, folds: np.ndarray) -> Concordance:
    """Compute Harrell's C over the pairs within a fold and stratum, for each row of `folds`."""
    concordant_counts = np.zeros(folds.shape)
    pair_counts = np.zeros(folds.shape)
    for repeat, blocks in enumerate(data.strata * N_FOLDS + folds):
        risk = risks[repeat]
        for block in np.unique(blocks):
            rows = np.flatnonzero(blocks == block)
            cases = rows[data.events[rows]]
            for chunk in np.array_split(cases, len(cases) * len(rows) // MAX_PAIRS_PER_CHUNK + 1):
                gaps = data.durations[rows] - data.durations[chunk, None]
                is_comparable = (gaps > 0) | ((gaps == 0) & ~data.events[rows])
                scores = is_comparable * (1 + np.sign(risk[chunk, None] - risk[rows])) / 2
                for counts, pairs in [(concordant_counts, scores), (pair_counts, is_comparable)]:
                    counts[repeat, chunk] += pairs.sum(1)
                    counts[repeat, rows] += pairs.sum(0)
    totals = pair_counts.sum(1, keepdims=True)
    totals[totals == 0] = np.nan
    estimates = concordant_counts.sum(1, keepdims=True) / totals
    return Concordance(estimates[:, 0], 2 * (concordant_counts - estimates * pair_counts) / totals)


def _fit_ridge_cox(data: SurvivalData, design: np.ndarray) -> np.ndarray:
    """Maximize Breslow's likelihood with a weak ridge, which keeps a separated fold finite.

    PHReg loops over the event times in Python, which is too slow for every training fold.
    """
    strata = []
    for stratum in np.unique(data.strata[data.events]):
        rows = np.flatnonzero(data.strata == stratum)
        rows = rows[np.argsort(-data.durations[rows])]
        keys = -data.durations[rows]
        risk_set_ends = np.searchsorted(keys, keys[data.events[rows]], "right") - 1
        strata.append((design[rows], risk_set_ends))
    event_sum = design[data.events].sum(0)
    coefficients = np.zeros(design.shape[1])
    step = np.zeros(design.shape[1])
    best_likelihood = -np.inf
    for _ in range(MAX_ITERATIONS):
        trial = coefficients + step
        likelihood = event_sum @ trial - RIDGE * trial @ trial / 2
        gradient = event_sum - RIDGE * trial
        information = RIDGE * np.eye(len(trial))
        for values, ends in strata:
            hazards = np.exp((values @ trial).clip(-MAX_LOG_HAZARD, MAX_LOG_HAZARD))
            totals = hazards.cumsum()[ends]
            means = (hazards[:, None] * values).cumsum(0)[ends] / totals[:, None]
            expected = hazards * np.bincount(ends, 1 / totals, len(values))[::-1].cumsum()[::-1]
            likelihood -= np.log(totals).sum()
            gradient -= expected @ values
            information += (values.T * expected) @ values - means.T @ means
        if likelihood < best_likelihood:
            step /= 2
            continue
        coefficients = trial
        best_likelihood = likelihood
        step = np.linalg.solve(information, gradient)
        step /= max(np.abs(step).max(), 1)
        if np.abs(step).max() < STEP_TOLERANCE:
            break
    return coefficients + step


def _maximize_likelihood(data: SurvivalData, design: np.ndarray) -> "scipy.optimize.OptimizeResult":
    """Use a trust region, since the Newton steps of `PHReg.fit` diverge on skewed predictors."""
    from statsmodels.duration.hazard_regression import PHReg  # slow to import

    model = PHReg(data.durations, design, data.events, strata=data.strata, ties="efron")
    # Under separation the hazards of a late risk set can underflow. Such a step is rejected.
    with np.errstate(all="ignore"):
        return scipy.optimize.minimize(
            lambda beta: np.nan_to_num(-model.loglike(beta), nan=np.inf, neginf=np.inf),
            _fit_ridge_cox(data, design),
            method="trust-exact",
            jac=lambda beta: _replace_non_finite(-model.score(beta)),
            hess=lambda beta: _replace_non_finite(-model.hessian(beta)),
            options={"gtol": GRADIENT_TOLERANCE, "maxiter": MAX_ITERATIONS},
        )


def _replace_non_finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0)
