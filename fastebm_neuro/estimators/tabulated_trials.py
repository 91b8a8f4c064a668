"""Trial sizes from a model file of version 2, which has no summary of the observed follow-up."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fastebm_neuro.atlas.desikan import META_TEMPORAL
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.estimators.trial_cohort import list_stage_windows
from fastebm_neuro.estimators.trial_endpoints import (
    META_TEMPORAL_SUVR,
    OUTCOMES,
    compute_model_endpoints,
)
from fastebm_neuro.estimators.trials import SIZE_COLUMNS, TrialDesign, build_trial_table
from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.tabulated.course import TabulatedCourse

MIN_ENTRANTS = 100  # simulated participants in a range of stages
MAX_ARM_SIZE = 100_000


def plan_tabulated_trial(
    model: StagingModel, parameters: TimelineParameters, design: TrialDesign
) -> pd.DataFrame:
    """Size the trial on participants who are drawn from the model, and take it as exact."""
    course = parameters.course
    assert isinstance(course, TabulatedCourse)
    rng = np.random.default_rng(model.settings["seed"])
    arms = course.draw_trial_arms(design.slowing, design.years, rng)
    staged = model.stager.stage(arms.entry * parameters.signs)
    z = np.concatenate([arms.entry, arms.placebo, arms.treated])
    endpoints = compute_model_endpoints(parameters, z, np.arange(len(z)) % len(arms.entry))
    names = pd.Index(model.adjustment.features, tupleize_cols=False).map(str)
    is_temporal = model.atlas.get_attribute(names, "structure").isin(META_TEMPORAL).to_numpy()
    is_temporal = is_temporal | names.str.lower().str.endswith(META_TEMPORAL)
    if is_temporal.any():
        endpoints[META_TEMPORAL_SUVR] = (z * model.adjustment.scale)[:, is_temporal].mean(1)
    stage = staged.compute_quantile(0.5)
    rows = []
    for stages in list_stage_windows(staged.last_stage):
        is_entrant = np.isin(stage, stages)
        if is_entrant.sum() < MIN_ENTRANTS:
            continue
        share = is_entrant.mean()
        # The size is proportional to a variance over a squared rate. Both are estimates.
        log_variance = (2 / parameters.follow_up_count + 4 * parameters.log_scale_sd**2) / share
        factor = np.exp(Z_CRITICAL_95 * np.sqrt(log_variance))
        for endpoint, values in endpoints.items():
            entry, placebo, treated = values.reshape(3, -1)[:, is_entrant]
            size = _compute_arm_size(placebo - entry, treated - entry, design.power)
            sizes = np.ceil([size, size / factor, size * factor])
            reason = f"change too small: over {MAX_ARM_SIZE:,} per arm" if np.isnan(size) else None
            rows.append(
                {"stages": f"{stages[0]}-{stages[-1]}", "endpoint": endpoint, "infeasible": reason}
                | dict(zip(SIZE_COLUMNS, sizes, strict=True))
                | design.count_participants(sizes[0], share * course.affected_share)
            )
    table = build_trial_table(rows)
    # The unweighted mean of the meta-temporal regions is no column of the per-scan table.
    is_unweighted = table["outcome"] == OUTCOMES[META_TEMPORAL_SUVR]
    return table.assign(endpoint=table["endpoint"].mask(is_unweighted))


def _compute_arm_size(placebo: np.ndarray, treated: np.ndarray, power: float) -> float:
    """Return the size for a two-sided t test at the 5% level; NaN if over `MAX_ARM_SIZE`."""
    effect = max(placebo.mean() - treated.mean(), 1e-12)
    size = (Z_CRITICAL_95 + ndtri(power)) ** 2 * (placebo.var() + treated.var()) / effect**2
    size += Z_CRITICAL_95**2 / 4
    return size if size < MAX_ARM_SIZE else np.nan
