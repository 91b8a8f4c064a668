"""Agreement of the event order with Braak staging."""

import numpy as np
import pandas as pd

from fastebm_neuro.data.titles import format_feature_list
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.validation.answer import Answer, AnswerKind
from fastebm_neuro.validation.inputs import check_has_order
from fastebm_neuro.validation.metrics import compute_percentile_interval, get_bootstrap_ranks

BRAAK_STAGE_NUMBERS = {"I": 1, "II": 2, "III": 3, "IV": 4, "V": 5, "VI": 6}
MIN_SOMERS_D = 0.5
RANK_COLUMNS = ["rank", "rank_low", "rank_high"]


def braak(model: Model) -> Answer:
    """Measure the agreement of the event order with Braak staging.

    Parameters
    ----------
    model
        A fitted or loaded model. A loaded model has no resamples, and so gets no interval.

    Returns
    -------
    Answer
        Its text gives Somers' D over pairs of regions in different Braak stages: 1 is perfect
        agreement and 0 is chance. Its table has each region's `braak_deviation`.
    """
    check_has_order(model)
    stages = model.atlas.get_attribute(model.order, "braak").map(BRAAK_STAGE_NUMBERS).dropna()
    if stages.nunique() < 2:
        raise InputError(
            "Braak agreement needs regions from at least 2 Braak stages, but the model's regions "
            f"cover {stages.nunique()}."
        )
    events = model.events.loc[stages.index]
    is_abnormal = events["reached"].to_numpy()
    is_ordered_pair = is_abnormal[:, None] | is_abnormal
    early, late = np.nonzero((stages.to_numpy()[:, None] < stages.to_numpy()) & is_ordered_pair)
    if not len(early):
        raise InputError("Braak agreement needs at least one abnormal region with a Braak stage.")
    ranks = np.vstack([events["rank"], get_bootstrap_ranks(model, stages.index)])
    somers_d = np.sign(ranks[:, late] - ranks[:, early]).mean(1)
    estimate = somers_d[0]
    # A resample's order is noisier than the reported one, which shrinks its D towards 0. The
    # resamples therefore give only the deviations from the estimate.
    deviations = somers_d[1:] - np.median(somers_d[1:])
    low, high = (estimate + compute_percentile_interval(deviations)).clip(-1, 1)
    table = _build_deviation_table(model, stages)

    yes = bool(np.fmin(estimate, low) >= MIN_SOMERS_D)
    conclusion = "broadly agreed" if yes else "did not clearly agree"
    interval = "" if np.isnan(low) else f", 95% CI {low:.2f} to {high:.2f}"
    text = f"The order {conclusion} with Braak staging (Somers' D = {estimate:.2f}{interval})."
    for direction in ("earlier", "later"):
        names = table.index[table["braak_deviation"] == direction]
        if len(names):
            text += (
                f" Regions whose whole 95% CI was {direction} than expected from their Braak stage "
                f"were: {format_feature_list(model.atlas, names)}."
            )
    return Answer(AnswerKind.BRAAK, "Does the order agree with Braak staging?", yes, text, table)


def _build_deviation_table(model: Model, stages: pd.Series) -> pd.DataFrame:
    """Compare each region's rank interval with the ranks that its Braak stage would occupy."""
    occupied_ranks = np.sort(model.events["rank"].rank(method="first")[stages.index]).astype(int)
    table = model.events.loc[stages.index, RANK_COLUMNS].assign(
        braak=model.atlas.get_attribute(stages.index, "braak"),
        braak_low=occupied_ranks[stages.rank(method="min").astype(int) - 1],
        braak_high=occupied_ranks[stages.rank(method="max").astype(int) - 1],
    )
    is_earlier = table["rank_high"] < table["braak_low"]
    is_later = table["rank_low"] > table["braak_high"]
    # A region that is not abnormal has no rank, but is known to follow all that are.
    is_abnormal = model.events["reached"][stages.index]
    follows_stage = table["braak_high"] <= model.events["reached"].sum()
    is_earlier &= is_abnormal
    is_later = is_later.where(is_abnormal, follows_stage)
    table[RANK_COLUMNS] = table[RANK_COLUMNS].where(is_abnormal, axis=0)
    table["braak_deviation"] = np.select([is_earlier, is_later], ["earlier", "later"], "no")
    return table.rename_axis("name")
