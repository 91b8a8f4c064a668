"""The keys of a timeline's summaries for planning trials."""

import numpy as np

from fastebm_neuro.io.model_schema.migrations import Content
from fastebm_neuro.models.trial_power import ChangeProfile, EntryGroup


def serialize_entry_group(group: EntryGroup) -> Content:
    return {
        "stages": group.stages,
        "assessed": group.assessed_count,
        "eligible": group.eligible_count,
        "eligible_share": group.eligible_share,
        "with_follow_up": group.follow_up_count,
        "profiles": [
            {"endpoint": endpoint, "change": _serialize_profile(profile) if profile else None}
            for endpoint, profile in group.profiles.items()
        ],
    }


def deserialize_entry_group(content: Content) -> EntryGroup:
    return EntryGroup(
        stages=content["stages"],
        assessed_count=int(content["assessed"]),
        eligible_count=content["eligible"],
        eligible_share=float(content["eligible_share"]),
        follow_up_count=content["with_follow_up"],
        profiles={
            item["endpoint"]: _deserialize_profile(item["change"]) if item["change"] else None
            for item in content["profiles"]
        },
    )


def _serialize_profile(profile: ChangeProfile) -> Content:
    return {
        "progression": profile.progression,
        "variance": profile.variance,
        "rate_sd": profile.rate_sd,
        "log_variance_sd": profile.log_variance_sd,
    }


def _deserialize_profile(content: Content) -> ChangeProfile:
    return ChangeProfile(
        progression=np.array(content["progression"], float),
        variance=np.array(content["variance"], float),
        rate_sd=float(content["rate_sd"]),
        log_variance_sd=float(content["log_variance_sd"]),
    )
