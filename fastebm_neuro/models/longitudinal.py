"""The result types of a model on a scale of years."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PersonEstimates:
    """Posterior means and SDs, given that the participant is affected.

    The years count from the first event, at a typical pace. They are by scan, and the other arrays
    by participant.
    """

    years: np.ndarray
    years_sd: np.ndarray
    pace: np.ndarray  # 1 is typical
    pace_sd: np.ndarray
    pace_information: np.ndarray  # the fraction of the prior variance that the scans explain
    affected_probability: np.ndarray
    is_stalled: np.ndarray  # the values stand still or fall
    is_inconsistent: np.ndarray  # a scan contradicts the participant's others


@dataclass(frozen=True)
class TrialArms:
    """(n_people, n_features) z-scores of invented affected people, with one noise in both arms."""

    entry: np.ndarray
    placebo: np.ndarray
    treated: np.ndarray
