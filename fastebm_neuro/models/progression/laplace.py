"""Find the mode of a participant's latent variables at one state, by Gauss-Newton steps.

The Laplace approximation at the mode gives the state's likelihood.
"""

from typing import NamedTuple

import numpy as np

from fastebm_neuro.models.jit import compile_subroutine, inline_subroutine
from fastebm_neuro.models.observations import Observations, ScanArrays
from fastebm_neuro.models.progression.equations import (
    ZERO,
    Cells,
    allocate_cells,
    evaluate_person,
    whiten,
)
from fastebm_neuro.models.progression.parameters import (
    LATENT_DOF,
    RESIDUAL_DOF,
    KernelParameters,
    Parameters,
)

NEWTON_TOLERANCE = 0.7  # in log density
MAX_NEWTON_STEPS = 8
GRAM_BLOCK = 4  # cross products that are summed in one pass


class Workspace(NamedTuple):
    """Arrays that the kernels reuse, large enough for the participant with most visits."""

    cells: Cells
    cholesky: np.ndarray  # of the covariance over visits
    jacobian: np.ndarray  # (n_latents + GRAM_BLOCK, n_visits, n_features), then the residual
    weight: np.ndarray  # (n_features,) less than 1 for an outlier
    precision: np.ndarray  # (n_latents,) of the prior's quadratic bound
    step: np.ndarray  # (n_latents,)


def allocate_workspace(parameters: Parameters, scans: Observations) -> Workspace:
    cells, cholesky = allocate_cells(scans)
    size = parameters.layout.pace + 1 + len(cholesky)
    jacobian = np.zeros((size + GRAM_BLOCK, *cells.trajectory.shape), np.float32)
    weight = np.zeros(jacobian.shape[2], np.float32)
    return Workspace(cells, cholesky, jacobian, weight, *np.zeros((2, size)))


def compute_t_weights(scores: np.ndarray) -> np.ndarray:
    """Return the (n,) expected precision of (n_dimensions, n) multivariate Student t scores."""
    return (LATENT_DOF + len(scores)) / (LATENT_DOF + (scores**2).sum(axis=0))


@inline_subroutine
def find_mode(
    model: KernelParameters,
    scans: ScanArrays,
    person: int,
    subtype: int,
    node_time: float,
    min_log_likelihood: float,
    vector: np.ndarray,
    factor: np.ndarray,
    work: Workspace,
) -> float:
    """Move `vector` to the mode, and return the log-likelihood, up to a constant.

    `factor` receives the lower Cholesky factor of the Hessian. The search is abandoned if the
    result cannot reach `min_log_likelihood`.
    """
    size = len(vector)
    energy = np.inf  # the negative log of the joint density
    log_likelihood = -np.inf
    for _ in range(MAX_NEWTON_STEPS):
        evaluate_person(model, scans, person, subtype, vector, work.cells, work.cholesky)
        new_energy = _evaluate_residuals(scans, person, work)
        new_energy += _evaluate_prior(model, node_time, vector, work.precision)
        if new_energy > energy + NEWTON_TOLERANCE:  # the step overshot
            for k in range(size):
                work.step[k] /= 2
                vector[k] -= work.step[k]
            continue
        energy = new_energy
        _compute_gram(model, scans, person, subtype >= 0, size, work, factor)
        for k in range(size):
            factor[k, k] += work.precision[k]
            factor[size, k] -= work.precision[k] * (vector[k] if k else vector[k] - node_time)
        log_volume = -_factorize(factor, size)
        decrement = 0.0  # the fall in energy that the step should give
        for k in range(size):
            work.step[k] = factor[size, k]
            decrement += factor[size, k] ** 2 / 2
        solve_transposed(factor, size, work.step)
        for k in range(size):
            vector[k] += work.step[k]
        log_likelihood = log_volume - energy + min(decrement, NEWTON_TOLERANCE)
        if decrement <= NEWTON_TOLERANCE or log_likelihood + 2 * decrement < min_log_likelihood:
            break
    return log_likelihood


@compile_subroutine
def _evaluate_residuals(scans: ScanArrays, person: int, work: Workspace) -> float:
    """Return the residuals' energy, and set each region's Student t weight."""
    energy = 0.0
    product = 1.0  # of densities; one log of it is cheaper than a log of each
    first_row = scans.first_rows[person]
    for j in range(len(work.weight)):
        dof = inflation = float(RESIDUAL_DOF)
        for visit in range(scans.visit_counts[person]):
            dof += scans.observed[first_row + visit, j]
            inflation += work.cells.innovation[visit, j] ** 2
        work.weight[j] = dof / inflation
        ratio = inflation / RESIDUAL_DOF
        product *= ratio**RESIDUAL_DOF
        for visit in range(scans.visit_counts[person]):
            if scans.observed[first_row + visit, j]:
                product *= ratio * work.cells.conditional_variance[visit, j]
            if not 1e-30 < product < 1e30:
                energy += np.log(product)
                product = 1.0
    return (energy + np.log(product)) / 2


@compile_subroutine
def _evaluate_prior(
    model: KernelParameters, node_time: float, vector: np.ndarray, precision: np.ndarray
) -> float:
    """Return the prior's energy, normalized as a normal density of the same curvature at 0."""
    precision[0] = model.time_sd**-2
    energy = precision[0] * (vector[0] - node_time) ** 2 - np.log(precision[0])
    for k in range(1, len(vector)):
        precision[k] = 1
        energy += vector[k] ** 2
    # The pattern scores and the pace have Student t distributions instead.
    n_paces = 1 if model.rate else 0
    for start, count in ((1, len(model.timing_patterns)), (model.pace_index, n_paces)):
        square = 0.0
        for k in range(start, start + count):
            square += vector[k] ** 2
        dof = LATENT_DOF + count
        energy += dof * np.log1p(square / LATENT_DOF) - count * np.log(dof / LATENT_DOF) - square
        for k in range(start, start + count):
            precision[k] = dof / (LATENT_DOF + square)
    return energy / 2


@compile_subroutine
def _compute_gram(
    model: KernelParameters,
    scans: ScanArrays,
    person: int,
    is_affected: bool,
    size: int,
    work: Workspace,
    gram: np.ndarray,
) -> None:
    """Fill the lower triangle of `gram` with the weighted cross products of `work.jacobian`."""
    cells = work.cells
    jacobian = work.jacobian
    n_visits = scans.visit_counts[person]
    n_features = len(work.weight)
    n_patterns = len(model.timing_patterns)
    for visit in range(n_visits):
        row = scans.first_rows[person] + visit
        for j in range(n_features):
            jacobian[0, visit, j] = cells.slope[visit, j]
            jacobian[1 + n_patterns, visit, j] = cells.trajectory[visit, j] * model.amplitude_sd
            jacobian[size, visit, j] = cells.residual[visit, j]
        for k in range(n_patterns):
            for j in range(n_features):
                jacobian[1 + k, visit, j] = (
                    cells.trajectory[visit, j] * model.height_patterns[k, j]
                    - cells.slope[visit, j] * model.timing_patterns[k, j]
                )
        for k in range(len(model.loadings)):
            for j in range(n_features):
                jacobian[2 + n_patterns + k, visit, j] = (
                    scans.noise_scale[row] * model.loadings[k, j]
                )
        if model.rate:
            elapsed = np.float32(model.rate * model.pace_sd * scans.years[row])
            for j in range(n_features):
                jacobian[model.pace_index, visit, j] = cells.slope[visit, j] * elapsed
            for other in range(n_visits):
                k = model.pace_index + 1 + other
                for j in range(n_features):
                    jacobian[k, visit, j] = (
                        cells.visit_loading[visit, j] if other == visit else ZERO
                    )

    first = 0 if is_affected else 2 + n_patterns  # the earlier rows are zero
    for a in range(size + 1):
        for b in range(min(a + 1, first)):
            gram[a, b] = 0
        if a < first:
            continue
        whiten(work.cholesky, n_visits, jacobian[a])
        for b in range(first, a + 1, GRAM_BLOCK):
            sum_0 = sum_1 = sum_2 = sum_3 = ZERO
            for visit in range(n_visits):
                for j in range(n_features):
                    weighted = work.weight[j] * jacobian[a, visit, j]
                    sum_0 += weighted * jacobian[b, visit, j]
                    sum_1 += weighted * jacobian[b + 1, visit, j]
                    sum_2 += weighted * jacobian[b + 2, visit, j]
                    sum_3 += weighted * jacobian[b + 3, visit, j]
            gram[a, b], gram[a, b + 1], gram[a, b + 2], gram[a, b + 3] = sum_0, sum_1, sum_2, sum_3


@compile_subroutine
def _factorize(matrix: np.ndarray, size: int) -> float:
    """Cholesky-factorize in place, solve row `size` forward, and return log(det(factor))."""
    determinant = 1.0
    for column in range(size):
        for row in range(column, size + 1):
            value = matrix[row, column]
            for k in range(column):
                value -= matrix[row, k] * matrix[column, k]
            if row == column:
                matrix[row, column] = np.sqrt(max(value, 1e-6))
            else:
                matrix[row, column] = value / matrix[column, column]
        determinant *= matrix[column, column]
    return np.log(determinant)


@compile_subroutine
def solve_transposed(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Solve L' x = `vector` in place, for the lower triangle L of `factor`."""
    for row in range(size - 1, -1, -1):
        vector[row] /= factor[row, row]
        for k in range(row):
            vector[k] -= factor[row, k] * vector[row]


@compile_subroutine
def predict_mode_shift(factor: np.ndarray, size: int, force: float, shift: np.ndarray) -> None:
    """Set `shift` to the mode's response to a `force` on the time: force * inv(Hessian)[0]."""
    for row in range(size):
        shift[row] = 0.0 if row else force
        for k in range(row):
            shift[row] -= factor[row, k] * shift[k]
        shift[row] /= factor[row, row]
    solve_transposed(factor, size, shift)
