"""Select the features that are abnormal in a cohort, their directions, and the affected scans.

A scan's burden is the sum of its z-scores in the direction of disease. Features are tested in
nested subsets of the patients by burden, since a late feature changes only in the top subset.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from scipy.special import stdtr

from fastebm_neuro.models.control_model import classify_affected, compute_discriminant_scores
from fastebm_neuro.models.missing_values import split_values_and_mask

SUBSET_DIVISORS = np.array([1, 3, 9])  # all scans, the top tertile and the top ninth by burden
COHORT_FDR = 0.01  # for the test that any feature is abnormal
FEATURE_FDR = 0.05
MIN_NULL_FRACTION = 0.2
MIN_MATCHED_CONTROLS = 8  # in a subset, for it to count in the cohort-level test
MAX_Z_SCORE = 4.0  # values are clipped, so that a single scan cannot make a feature significant


@dataclass(frozen=True)
class FeatureSelection:
    """Oriented z-scores and each feature's test result. Arrays are (n_features,) unless stated."""

    z: np.ndarray  # (n_scans, n_features), signed so that disease increases them
    is_control: np.ndarray  # (n_scans,)
    stated_directions: np.ndarray  # 1 or -1 as given by the user, otherwise 0
    directions: np.ndarray  # -1 if disease decreases the raw values, otherwise 1
    q_values: np.ndarray
    effect_sizes: np.ndarray  # the largest increase over the patient subsets, in control SDs
    shared_noise_sd: np.ndarray  # SD of the component that correlates with the controls' burden
    is_significant: np.ndarray  # regardless of the effect size
    preset_selection: np.ndarray | None = None  # overrides `is_selected`, as for a subtype

    @cached_property
    def is_selected(self) -> np.ndarray:
        """Mask of abnormal features, shape (n_features,): the `reached` column of the events."""
        if self.preset_selection is not None:
            return self.preset_selection
        return self._exceeds_shared_noise

    def select_features(self, columns: np.ndarray) -> "FeatureSelection":
        names = ["stated_directions", "directions", "q_values", "effect_sizes", "shared_noise_sd"]
        arrays = {name: getattr(self, name)[columns] for name in [*names, "is_significant"]}
        selected = self.is_selected[columns]
        return replace(self, z=self.z[:, columns], preset_selection=selected, **arrays)

    @cached_property
    def is_affected(self) -> np.ndarray:
        """Mask of scans that are distinguishable from unaffected controls, shape (n_scans,)."""
        return classify_affected(self._discriminant_scores, self.is_control)

    @property
    def is_normal(self) -> np.ndarray:
        """Mask of unaffected controls, shape (n_scans,)."""
        return self.is_control & ~self.is_affected

    @cached_property
    def _discriminant_scores(self) -> np.ndarray:
        return compute_discriminant_scores(self.z, self.is_control, self.is_significant)

    @cached_property
    def _exceeds_shared_noise(self) -> np.ndarray:
        """Mask of significant features whose effect is at least as large as their shared noise.

        Groups can differ in shared noise, such as that of a reference region. If even the largest
        effect is small, the threshold decreases with its square, so that some features remain.
        """
        if (self.effect_sizes >= self.shared_noise_sd)[self.is_significant].all():
            return self.is_significant
        # The tests' effect sizes are conservative, so also use the top tertile of affected scans.
        affected_rows = np.flatnonzero(self.is_affected)
        in_top_tertile = _build_subset_masks(self._discriminant_scores[0, affected_rows])[1] > 0
        values, observed_mask = split_values_and_mask(
            self.z[affected_rows[in_top_tertile]].clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        )
        effect_sizes = np.maximum(self.effect_sizes, values.sum(0) / (observed_mask.sum(0) + 1e-9))
        threshold_scale = min(effect_sizes[self.is_significant].max() / MAX_Z_SCORE, 1) ** 2
        return self.is_significant & (effect_sizes >= self.shared_noise_sd * threshold_scale)


@dataclass(frozen=True)
class _GroupData:
    """The scans of the patients or of the controls."""

    z: np.ndarray  # (n_scans, n_features), clipped, and 0 where missing
    observed_mask: np.ndarray
    design: np.ndarray  # (n_scans, n_terms)

    @classmethod
    def from_rows(cls, z: np.ndarray, design: np.ndarray, row_mask: np.ndarray) -> "_GroupData":
        group_z = z[row_mask]
        group_z.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=group_z)
        return cls(*split_values_and_mask(group_z), design[row_mask])


def select_abnormal_features(
    z: np.ndarray, is_control: np.ndarray, design: np.ndarray, stated_directions: np.ndarray
) -> FeatureSelection:
    """Test each feature for a change in the direction of disease.

    Parameters
    ----------
    z
        z-scores, shape (n_scans, n_features).
    is_control
        Boolean mask, shape (n_scans,).
    design
        The covariates that were fitted to the controls, with an intercept: (n_scans, n_terms).
    stated_directions
        1 or -1 by feature, or 0 to infer the direction and make the test two-sided.
    """
    patients = _GroupData.from_rows(z, design, ~is_control)
    controls = _GroupData.from_rows(z, design, is_control)
    directions = stated_directions
    if not directions.all():
        directions = np.where(directions, directions, infer_directions(patients.z))
    effect_sizes, shared_noise_sd, p_values = _test_increases(
        patients, controls, directions.astype(z.dtype)
    )
    del patients, controls  # lowers peak memory
    p_values = np.minimum(np.where(stated_directions, 1, 2) * p_values, 1)
    q_values = scipy.stats.false_discovery_control(p_values.min(0))
    # Two-stage procedure: the first stage estimates the fraction of features that are not abnormal.
    q_values *= max(np.mean(q_values > FEATURE_FDR), MIN_NULL_FRACTION)
    has_enough_controls = is_control.sum() >= MIN_MATCHED_CONTROLS * SUBSET_DIVISORS
    cohort_p_values = p_values[has_enough_controls].min(0, initial=1)
    has_disease = scipy.stats.false_discovery_control(cohort_p_values).min() <= COHORT_FDR
    return FeatureSelection(
        z=z if (directions > 0).all() else z * directions.astype(z.dtype),
        is_control=is_control,
        stated_directions=stated_directions,
        directions=directions,
        q_values=q_values,
        effect_sizes=effect_sizes,
        shared_noise_sd=shared_noise_sd,
        is_significant=(q_values <= FEATURE_FDR) & has_disease,
    )


def infer_directions(z: np.ndarray) -> np.ndarray:
    """Return 1 or -1 by feature, from the patients' z-scores (n_patients, n_features).

    The sign is that of the nested subset with the largest absolute z statistic.
    """
    mean_signs = np.where(np.ones(len(z), z.dtype) @ z < 0, -1, 1).astype(z.dtype)
    subsets = _build_subset_masks(z @ mean_signs)
    statistics = _compute_weighted_sums(subsets, z) / np.sqrt(subsets.sum(1, keepdims=True))
    return np.where(statistics.max(0) + statistics.min(0) < 0, -1.0, 1.0)


def _build_subset_masks(burden: np.ndarray) -> np.ndarray:
    """Return 0/1 membership of the nested subsets by `burden`, shape (n_subsets, n_scans)."""
    rank = np.argsort(np.argsort(-burden, kind="stable"))
    subset_sizes = np.maximum(len(burden) // SUBSET_DIVISORS, 2)
    return (rank < subset_sizes[:, None]).astype(burden.dtype)


def _compute_weighted_sums(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `weights @ values`. With so few rows of weights, one product per row is faster."""
    return np.array([row @ values for row in weights], float)


def _test_increases(
    patients: _GroupData, controls: _GroupData, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run one-sided t tests in each nested subset, with a Bonferroni correction over subsets.

    Selecting scans by burden also selects shared noise. So each patient subset is compared with
    the same top fraction of the controls: with their mean or, if that is higher, with the
    prediction of a regression on burden.

    Returns the effect sizes and the shared noise SDs, each of shape (n_features,), and the
    p-values, shape (n_subsets, n_features).
    """
    control_burden = controls.z @ directions
    patient_burden = patients.z @ directions - control_burden.mean()
    control_burden = control_burden - control_burden.mean()
    patient_subsets = _build_subset_masks(patient_burden)
    control_subsets = _build_subset_masks(control_burden)
    n_patients = _compute_weighted_sums(patient_subsets, patients.observed_mask) + 1e-9
    n_controls = _compute_weighted_sums(control_subsets, controls.observed_mask) + 1e-9
    patient_means = directions * _compute_weighted_sums(patient_subsets, patients.z) / n_patients
    control_means = directions * _compute_weighted_sums(control_subsets, controls.z) / n_controls
    control_squares = _compute_weighted_sums(control_subsets, controls.z**2) / n_controls
    variances = control_squares - control_means**2
    degrees_of_freedom = np.maximum(n_controls[0] - controls.design.shape[1], 1)

    burden_powers = np.array([control_burden, control_burden**2])
    burden_sum, burden_squares = (
        _compute_weighted_sums(burden_powers, controls.observed_mask) + 1e-9
    )
    cross_products = directions * (control_burden @ controls.z) - control_means[0] * burden_sum
    slope = (cross_products / burden_squares).clip(0)
    shared_noise_sd = slope * control_burden.std()
    # Patients' scans may be noisier. Negative burdens reflect noise alone, and give the ratio.
    patient_semivariance = np.mean(patient_burden.clip(None, 0) ** 2)
    control_semivariance = np.mean(control_burden.clip(None, 0) ** 2)
    noise_ratio = max(np.sqrt(patient_semivariance / (control_semivariance + 1e-9)), 1)
    subset_burdens = control_subsets @ control_burden / control_subsets.sum(1)
    is_top_subset = SUBSET_DIVISORS > 1
    null_burdens = subset_burdens * noise_ratio * is_top_subset
    null_means = np.maximum(control_means, control_means[0] + np.outer(null_burdens, slope))
    effects = patient_means - null_means

    # If patients differ from controls in a covariate, the error of its coefficient adds variance.
    mean_design = patient_subsets @ patients.design / patient_subsets.sum(1, keepdims=True)
    leverage = ((mean_design @ np.linalg.pinv(controls.design)) ** 2).sum(1, keepdims=True)
    # Subset membership is random too, which matters if the burden has a heavy tail.
    mean_excess = subset_burdens - np.where(control_subsets, control_burden, np.inf).min(1)
    variances += np.outer(mean_excess**2 * (1 - 1 / SUBSET_DIVISORS), slope**2)
    effect_variances = np.maximum(
        variances[0] * (1 / n_patients + leverage * len(control_burden) / n_controls[0])
        + is_top_subset[:, None] * shared_noise_sd**2 / n_controls,
        variances * (1 / n_patients + 1 / n_controls),
    )
    effect_variances = effect_variances * noise_ratio**2 * n_controls[0] / degrees_of_freedom
    t_statistics = effects / np.sqrt(effect_variances.clip(1e-12))
    p_values = len(SUBSET_DIVISORS) * stdtr(degrees_of_freedom, -t_statistics)
    return effects.max(0), shared_noise_sd, p_values
