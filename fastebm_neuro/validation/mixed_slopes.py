"""A linear mixed model with a random intercept and slope, fitted from sums by person.

For person i with predictors w, the values at times t are (a'w + u) + (b'w + v) t plus noise. With
Z = [1, t], the REML likelihood depends on the data only through Z'Z, Z'y and y'y. This gives the
estimates of statsmodels' MixedLM without its Python loop over people.
"""

from dataclasses import dataclass

import numpy as np
import scipy

MAX_RELATIVE_SD = 1e3  # of a random effect, over the residual SD


@dataclass(frozen=True)
class PersonSums:
    gram: np.ndarray  # Z'Z, shape (n_people, 2, 2)
    moments: np.ndarray  # Z'y, shape (n_people, 2, 1)
    sum_of_squares: float


@dataclass(frozen=True)
class _GlsFit:
    deviance: float  # -2 REML log-likelihood, up to a constant
    coefficients: np.ndarray  # (2, n_terms): those of the intercept, and of the slope
    information: np.ndarray  # X'V^-1 X, shape (2 n_terms, 2 n_terms)
    weights: np.ndarray  # Z'V^-1 Z, shape (n_people, 2, 2)
    weighted_moments: np.ndarray  # Z'V^-1 y, shape (n_people, 2, 1)


def fit_mixed_slopes(
    person: np.ndarray, times: np.ndarray, values: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the effects on the slope, shape (n_terms,), and their covariance.

    `person`, `times` and `values` have shape (n_visits,), and `person` indexes the rows of
    `design`, shape (n_people, n_terms). The covariance is the jackknife (CR3) sandwich over
    people, since the variance of clinical scores grows with disease. Both are NaN if `design`
    is collinear or the fit does not converge.
    """
    term_count = design.shape[1]
    missing = np.full(term_count, np.nan), np.full((term_count, term_count), np.nan)
    if np.linalg.matrix_rank(design, rtol=1e-6) < term_count:
        return missing
    basis = np.column_stack([np.ones(len(times)), (times - times.mean()) / times.std()])
    standardized = (values - values.mean()) / values.std()
    gram = np.zeros((len(design), 2, 2))
    moments = np.zeros((len(design), 2, 1))
    np.add.at(gram, person, basis[:, :, None] * basis[:, None])
    np.add.at(moments, person, (basis * standardized[:, None])[:, :, None])
    sums = PersonSums(gram, moments, standardized @ standardized)
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    result = scipy.optimize.minimize(
        lambda factor: _fit_gls(factor, sums, design, products).deviance / len(values),
        [1.0, 0.0, 0.5],
        method="SLSQP",
        bounds=[(-MAX_RELATIVE_SD, MAX_RELATIVE_SD)] * 3,
        options={"ftol": 1e-9},
    )
    if not result.success:
        return missing
    fit = _fit_gls(result.x, sums, design, products)
    person_design = np.einsum("ab,nk->nabk", np.eye(2), design).reshape(len(design), 2, -1)
    projections = person_design @ np.linalg.inv(fit.information)
    leverages = fit.weights @ projections @ person_design.mT
    residuals = fit.weighted_moments - fit.weights @ (design @ fit.coefficients.T)[:, :, None]
    # The ridge matters only for a person who alone determines a term, whose residual is 0.
    deleted_residuals = np.linalg.solve((1 + 1e-8) * np.eye(2) - leverages, residuals)
    scale = values.std() / times.std()
    influences = scale * (projections.mT @ deleted_residuals)[:, term_count:, 0]
    return scale * fit.coefficients[1], influences.T @ influences


def _fit_gls(
    factor: np.ndarray, sums: PersonSums, design: np.ndarray, products: np.ndarray
) -> _GlsFit:
    """Profile the likelihood at the Cholesky `factor` of the relative random-effect covariance."""
    lower = np.array([[factor[0], 0], factor[1:]])
    covariance = lower @ lower.T
    matrices = np.eye(2) + (sums.gram.reshape(-1, 2) @ covariance).reshape(-1, 2, 2)
    determinants = matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] * matrices[:, 1, 0]
    inverses = matrices[:, ::-1, ::-1].mT * [[1, -1], [-1, 1]] / determinants[:, None, None]
    weights = inverses @ sums.gram
    weighted_moments = inverses @ sums.moments
    term_count = design.shape[1]
    blocks = (weights.reshape(-1, 4).T @ products).reshape(2, 2, term_count, term_count)
    information = blocks.transpose(0, 2, 1, 3).reshape(2 * term_count, -1)
    scores = (weighted_moments[:, :, 0].T @ design).ravel()
    coefficients = np.linalg.solve(information, scores)
    explained = np.sum(sums.moments[:, :, 0] @ covariance * weighted_moments[:, :, 0])
    residual_sum = max(sums.sum_of_squares - explained - scores @ coefficients, 1e-12)
    degrees_of_freedom = sums.gram[:, 0, 0].sum() - 2 * term_count
    deviance = np.log(determinants).sum() + np.linalg.slogdet(information)[1]
    deviance += degrees_of_freedom * np.log(residual_sum)
    return _GlsFit(deviance, coefficients.reshape(2, -1), information, weights, weighted_moments)
