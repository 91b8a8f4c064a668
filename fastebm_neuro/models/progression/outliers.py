"""Scans that fit no stage, and follow-up that does not progress. Neither shapes the curves."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.equations import Latents, compute_cells, get_pace
from fastebm_neuro.models.progression.parameters import Parameters

MISFIT_ALPHA = 1e-5  # of an F test on a scan's residuals
MISFIT_DOF = 15
MAX_FEATURE_Z_SCORE = 9.0
MAX_LATENT_Z_SCORE = 7.0  # of the amplitude and each factor
RISE_SD = 0.15  # as a share of the level
PACE_RANGE = (0.25, 3.0)


@dataclass(frozen=True)
class Outliers:
    """`misfit` is by scan, given the participant's earlier scans. The masks are by participant."""

    misfit: np.ndarray  # above 1, the scan fits no stage; NaN if it has no values
    is_inconsistent: np.ndarray  # a scan contradicts the others, or they imply an absurd pace
    is_stalled: np.ndarray  # the values stand still or fall

    @classmethod
    def from_mode(
        cls, parameters: Parameters, observations: Observations, mode: Latents
    ) -> "Outliers":
        layout = parameters.layout
        count = (~np.isnan(observations.values)).sum(axis=1)
        cells = compute_cells(parameters, observations, mode)
        mean_square = (cells.innovation.astype(float) ** 2).sum(axis=0) / count.clip(1)
        overall = np.sqrt(mean_square / _compute_f_limits(count))
        reached = parameters.reached
        levels = np.where(
            reached, parameters.levels, parameters.levels @ reached / max(reached.sum(), 1)
        )
        # An atypical patient's region can be a whole rise from the mean, whatever its variance.
        sd = np.sqrt(cells.variance + (RISE_SD * levels)[:, None] ** 2)
        regional = np.abs(cells.residual / sd).max(axis=0) / MAX_FEATURE_Z_SCORE
        latent = np.abs(mode.vector) / MAX_LATENT_Z_SCORE
        misfit = np.vstack([overall, regional, latent[layout.amplitude : layout.pace]]).max(axis=0)
        is_contradictory = np.vstack([overall, latent[layout.visits]]).max(axis=0) > 1
        is_contradictory[observations.first_rows] = False
        first = mode.select(observations.first_rows)
        pace = np.where(first.is_affected, get_pace(parameters, first.vector), 1)
        is_inconsistent = np.bincount(observations.person, is_contradictory) > 0
        is_inconsistent |= np.abs(pace) > PACE_RANGE[1]
        is_stalled = (pace < PACE_RANGE[0]) & ~is_inconsistent
        return cls(np.where(count, misfit, np.nan), is_inconsistent, is_stalled)


def _compute_f_limits(count: np.ndarray) -> np.ndarray:
    distinct, inverse = np.unique(count.clip(1), return_inverse=True)
    return fdtri(distinct, MISFIT_DOF, 1 - MISFIT_ALPHA)[inverse]
