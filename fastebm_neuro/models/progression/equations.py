"""The mean and the covariance of a participant's scans, given the latent variables."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastebm_neuro.models.jit import compile_driver, compile_subroutine
from fastebm_neuro.models.observations import Observations, ScanArrays
from fastebm_neuro.models.progression.parameters import (
    ABNORMAL_NOISE,
    HEIGHT,
    MAX_TIME,
    NORMAL_NOISE,
    OFFSET,
    RANDOM_WALK,
    TIMING,
    KernelParameters,
    Parameters,
)

MAX_LOG_GAIN = np.float32(3)
# A Python literal would promote a kernel's loop to double precision.
ZERO = np.float32(0)
ONE = np.float32(1)
MIN_VARIANCE = np.float32(1e-6)


@dataclass(frozen=True)
class Latents:
    """n values of the latent variables: equally many for each scan, with each scan's together."""

    vector: np.ndarray  # (n_latents, n), as in `LatentLayout`, with that scan's visit factor
    subtype: np.ndarray  # (n,)
    is_affected: np.ndarray  # (n,)

    def select(self, indices: np.ndarray) -> "Latents":
        return Latents(*(array[..., indices] for array in vars(self).values()))


class Cells(NamedTuple):
    """The model's terms for each value. A kernel's arrays have shape (n_visits, n_features)."""

    time: np.ndarray  # the region's own disease time
    gain: np.ndarray  # the multiple of the curve; 0 for the unaffected
    trajectory: np.ndarray  # the curve times the gain
    slope: np.ndarray  # its derivative by time
    abnormality: np.ndarray  # the share of the curve's level that is reached, from 0 to 1
    visit_loading: np.ndarray
    residual: np.ndarray  # the value less the mean; 0 if missing
    variance: np.ndarray  # of the region's own effects
    conditional_variance: np.ndarray  # likewise, given the earlier visits
    innovation: np.ndarray  # the standardized residual, given the earlier visits; 0 if missing


def compute_cells(parameters: Parameters, scans: Observations, latents: Latents) -> Cells:
    """Return arrays of shape (n_features, n), with a column for each of `latents`."""
    shape = (len(scans.person), len(latents.subtype) // max(len(scans.person), 1))
    output = np.empty((len(Cells._fields), *shape, scans.values.shape[1]), np.float32)
    cells, cholesky = allocate_cells(scans)
    _evaluate_draws(
        parameters.kernel_parameters,
        scans.arrays,
        np.ascontiguousarray(latents.vector.T, np.float32).reshape(*shape, len(latents.vector)),
        np.where(latents.is_affected, latents.subtype, -1).reshape(shape),
        cells,
        cholesky,
        np.zeros(len(latents.vector) + len(cholesky)),
        output,
    )
    return Cells(*output.reshape(len(output), -1, output.shape[-1]).swapaxes(1, 2))


def allocate_cells(scans: Observations) -> tuple[Cells, np.ndarray]:
    """Return a kernel's working arrays: the cells, and the factor for `whiten`."""
    shape = (scans.visit_counts.max(initial=1), scans.values.shape[1])
    cells = np.zeros((len(Cells._fields), *shape), np.float32)
    return Cells(*cells), np.zeros((shape[0], *shape), np.float32)


def compute_scan_times(parameters: Parameters, years: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return the disease time `years` after the first scan, for (n_latents, n) latent vectors."""
    return vector[parameters.layout.time] + parameters.rate * years * get_pace(parameters, vector)


def get_pace(parameters: Parameters, vector: np.ndarray) -> np.ndarray | float:
    return 1 + parameters.pace_sd * vector[parameters.layout.pace] if parameters.rate else 1.0


@compile_subroutine
def load_vector(model: KernelParameters, by_scan: np.ndarray, vector: np.ndarray) -> None:
    """Join a participant's (n_visits, n_latents) vectors into one, with every visit's factor."""
    for index in range(by_scan.shape[1]):
        vector[index] = by_scan[0, index]
    for visit in range(len(by_scan) if model.rate else 0):
        vector[model.pace_index + 1 + visit] = by_scan[visit, -1]


@compile_subroutine
def store_vector(model: KernelParameters, vector: np.ndarray, by_scan: np.ndarray) -> None:
    """The inverse of `load_vector`."""
    for visit in range(len(by_scan)):
        for index in range(by_scan.shape[1]):
            by_scan[visit, index] = vector[index]
        if model.rate:
            by_scan[visit, -1] = vector[model.pace_index + 1 + visit]


@compile_subroutine
def evaluate_person(
    model: KernelParameters,
    scans: ScanArrays,
    person: int,
    subtype: int,
    vector: np.ndarray,
    cells: Cells,
    cholesky: np.ndarray,
) -> None:
    """Fill `cells` and `cholesky` for one participant. `subtype` is -1 if they are unaffected."""
    first_row = scans.first_rows[person]
    n_visits = scans.visit_counts[person]
    n_features = len(model.levels)
    n_patterns = len(model.timing_patterns)
    pace = 1 + model.pace_sd * vector[model.pace_index] if model.rate else 1.0
    for visit in range(n_visits):
        row = first_row + visit
        scale = scans.noise_scale[row]
        time = vector[0] + model.rate * pace * scans.years[row]
        for j in range(n_features):
            cells.time[visit, j] = time
            cells.gain[visit, j] = model.amplitude_sd * vector[1 + n_patterns]
            cells.residual[visit, j] = scans.values[row, j] - model.normal_mean[j]
        for k in range(len(model.loadings)):
            factor = np.float32(scale * vector[2 + n_patterns + k])
            for j in range(n_features):
                cells.residual[visit, j] -= factor * model.loadings[k, j]
        for k in range(n_patterns if subtype >= 0 else 0):
            score = np.float32(vector[1 + k])
            for j in range(n_features):
                cells.time[visit, j] -= score * model.timing_patterns[k, j]
                cells.gain[visit, j] += score * model.height_patterns[k, j]
        _evaluate_curves(model, subtype, visit, cells)
        visit_factor = np.float32(vector[model.pace_index + 1 + visit] if model.rate else 0)
        for j in range(n_features):
            trajectory = cells.trajectory[visit, j]
            loading = scale * model.visit_loadings[0, j] + trajectory * model.visit_loadings[1, j]
            residual = cells.residual[visit, j] - trajectory - loading * visit_factor
            cells.visit_loading[visit, j] = loading
            cells.residual[visit, j] = residual * scans.observed[row, j]
        for j in range(n_features):
            cells.innovation[visit, j] = cells.residual[visit, j]
    _factorize_covariance(model, scans, first_row, n_visits, cells, cholesky)
    whiten(cholesky, n_visits, cells.innovation)


@compile_subroutine
def _evaluate_curves(model: KernelParameters, subtype: int, visit: int, cells: Cells) -> None:
    """Read the curves at `cells.time`, and apply `cells.gain`, which holds its log on entry."""
    n_features = len(model.levels)
    for j in range(n_features):
        cells.time[visit, j] = min(max(cells.time[visit, j], ZERO), MAX_TIME)
        cells.trajectory[visit, j] = cells.slope[visit, j] = ZERO
    for j in range(n_features if subtype >= 0 else 0):
        index = np.uint32(cells.time[visit, j])
        fraction = cells.time[visit, j] - np.float32(index)
        row = model.table[subtype, j, index]
        cells.trajectory[visit, j] = row[0] + fraction * row[1]
        cells.slope[visit, j] = row[2] + fraction * row[3]
        log_gain = min(max(cells.gain[visit, j], -MAX_LOG_GAIN), MAX_LOG_GAIN)
        cells.gain[visit, j] = cells.gain[0, j] if visit else np.exp(log_gain)
    for j in range(n_features):
        cells.abnormality[visit, j] = min(cells.trajectory[visit, j] / model.levels[j], ONE)
    for j in range(n_features):
        cells.gain[visit, j] *= ONE if subtype >= 0 else ZERO
        cells.trajectory[visit, j] *= cells.gain[visit, j]
        cells.slope[visit, j] *= cells.gain[visit, j]


@compile_subroutine
def _factorize_covariance(
    model: KernelParameters,
    scans: ScanArrays,
    first_row: int,
    n_visits: int,
    cells: Cells,
    cholesky: np.ndarray,
) -> None:
    """Factorize the covariance over visits of each region's own effects.

    The diagonal of (n_visits, n_visits, n_features) `cholesky` is inverted, and 0 if missing.
    """
    variances = model.variances
    n_features = len(model.levels)
    for visit in range(n_visits):
        row = first_row + visit
        for earlier in range(visit + 1):
            scale = scans.noise_scale[row] * scans.noise_scale[first_row + earlier]
            # The walk starts at the first scan, and runs backward for a forecast before it.
            years = scans.years[row]
            earlier_years = scans.years[first_row + earlier]
            overlap = np.float32((abs(years) + abs(earlier_years) - abs(years - earlier_years)) / 2)
            for j in range(n_features):
                cholesky[visit, earlier, j] = (
                    variances[HEIGHT, j] * cells.trajectory[visit, j] * cells.trajectory[earlier, j]
                    + variances[TIMING, j] * cells.slope[visit, j] * cells.slope[earlier, j]
                    + variances[OFFSET, j] * scale
                    + variances[RANDOM_WALK, j] * overlap
                )
            if earlier == visit:
                for j in range(n_features):
                    excess = variances[ABNORMAL_NOISE, j] - variances[NORMAL_NOISE, j]
                    noise = variances[NORMAL_NOISE, j] + excess * cells.abnormality[visit, j]
                    cholesky[visit, visit, j] += scale * noise
                    cells.variance[visit, j] = cholesky[visit, visit, j]
            for k in range(earlier):
                for j in range(n_features):
                    cholesky[visit, earlier, j] -= cholesky[visit, k, j] * cholesky[earlier, k, j]
            for j in range(n_features if earlier < visit else 0):
                cholesky[visit, earlier, j] *= cholesky[earlier, earlier, j]
        for j in range(n_features):
            variance = max(cholesky[visit, visit, j], MIN_VARIANCE)
            cells.conditional_variance[visit, j] = variance
            cholesky[visit, visit, j] = scans.observed[row, j] / np.sqrt(variance)


@compile_subroutine
def whiten(cholesky: np.ndarray, n_visits: int, array: np.ndarray) -> None:
    """Decorrelate and standardize (n_visits, n_features) `array` along the visits, in place."""
    for visit in range(n_visits):
        for earlier in range(visit):
            for j in range(array.shape[1]):
                array[visit, j] -= cholesky[visit, earlier, j] * array[earlier, j]
        for j in range(array.shape[1]):
            array[visit, j] *= cholesky[visit, visit, j]


@compile_driver
def _evaluate_draws(
    model: KernelParameters,
    scans: ScanArrays,
    vectors: np.ndarray,
    subtypes: np.ndarray,
    cells: Cells,
    cholesky: np.ndarray,
    vector: np.ndarray,
    output: np.ndarray,
) -> None:
    for person, first_row in enumerate(scans.first_rows):
        n_visits = scans.visit_counts[person]
        for draw in range(vectors.shape[1]):
            load_vector(model, vectors[first_row : first_row + n_visits, draw], vector)
            subtype = subtypes[first_row, draw]
            evaluate_person(model, scans, person, subtype, vector, cells, cholesky)
            for field in range(len(cells)):
                array = cells[field]
                for visit in range(n_visits):
                    row = np.uint64(first_row + visit)
                    for j in range(array.shape[1]):
                        output[field, row, draw, j] = array[visit, j]
