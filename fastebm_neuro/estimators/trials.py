"""The table of trial sample sizes, by entry criteria and by endpoint."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.trial_endpoints import OUTCOMES
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.models.trial_power import PROFILE_YEARS, EntryGroup

MAX_TRIAL_YEARS = int(PROFILE_YEARS[-1])
MAX_DROPOUT = 0.9
MAX_ARM_SIZE = 5000
MAX_SCREENED = 100_000
SIZE_COLUMNS = ["per_arm", "per_arm_low", "per_arm_high"]
COUNT_COLUMNS = [*SIZE_COLUMNS, "to_screen", "to_enroll", "eligible", "assessed", "with_follow_up"]


@dataclass(frozen=True)
class TrialDesign:
    """The arguments of `Timeline.plan_trial`."""

    slowing: float
    years: float
    power: float
    dropout: float

    def __post_init__(self) -> None:
        if not (
            0 < self.slowing <= 1 and 0 < self.years <= MAX_TRIAL_YEARS and 0.5 <= self.power < 1
        ):
            raise UsageError(
                f"slowing must be in (0, 1], years in (0, {MAX_TRIAL_YEARS}] and power in "
                f"[0.5, 1), but they are {self.slowing}, {self.years} and {self.power}."
            )
        if not 0 <= self.dropout <= MAX_DROPOUT:
            raise UsageError(f"dropout must be in [0, {MAX_DROPOUT}], but it is {self.dropout}.")

    def count_participants(self, per_arm: float, eligible_share: float) -> dict[str, float]:
        """Return the number to enroll in each arm, and to screen for both."""
        to_enroll = np.ceil(round(per_arm / (1 - self.dropout), 9))
        return {
            "to_enroll": to_enroll,
            "to_screen": np.ceil(round(2 * to_enroll / eligible_share, 9)),
        }


def tabulate_trials(groups: list[EntryGroup], design: TrialDesign) -> pd.DataFrame:
    """Return the table of `Timeline.plan_trial`, with a row for each group and endpoint."""
    return build_trial_table(
        [
            {
                "stages": group.stages,
                "endpoint": endpoint,
                "eligible": group.eligible_count,
                "assessed": group.assessed_count if group.eligible_share else None,
                "with_follow_up": group.follow_up_count,
                **_size_trial(group, endpoint, design),
            }
            for group in groups
            for endpoint in group.profiles
        ]
    )


def build_trial_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Order and type the columns of `rows`, and add each endpoint's `outcome`."""
    columns = ["stages", "outcome", *COUNT_COLUMNS, "endpoint", "infeasible"]
    table = pd.DataFrame(rows, columns=columns)
    table["outcome"] = table["endpoint"].map(OUTCOMES)
    return table.astype(dict.fromkeys(COUNT_COLUMNS, "Int64") | {"infeasible": object})


def _size_trial(group: EntryGroup, endpoint: str, design: TrialDesign) -> dict[str, Any]:
    """Return the sizes, or else the reason why the design is `infeasible`."""
    profile = group.profiles[endpoint]
    if not group.eligible_share:
        return {"infeasible": f"under {MIN_GROUP_SIZE} fitted people meet the criteria"}
    if not profile:
        return {"infeasible": f"under {MIN_GROUP_SIZE} eligible people have follow-up"}
    sizes = profile.compute_arm_sizes(design.slowing, design.years, design.power, MAX_ARM_SIZE)
    if np.isnan(sizes[0]):
        return {"infeasible": f"change too small or uncertain: over {MAX_ARM_SIZE:,} per arm"}
    counts = design.count_participants(sizes[0], group.eligible_share)
    if counts["to_screen"] > MAX_SCREENED:
        return {"infeasible": f"over {MAX_SCREENED:,} people to screen"}
    return dict(zip(SIZE_COLUMNS, sizes, strict=True)) | counts
