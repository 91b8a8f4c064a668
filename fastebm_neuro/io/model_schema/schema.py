"""The keys of the current format version. They are literal here, so a rename cannot change them.

Changing a key needs a new version and a migration. The keys within `data`, `settings`,
`diagnostics`, `made` and the event tables belong to the format too.
"""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.parcellation import build_atlas, get_build_arguments
from fastebm_neuro.data.metadata import AcquisitionMetadata
from fastebm_neuro.data.sources import Harmonization, SourceCalibration
from fastebm_neuro.io.model_schema.migrations import Content
from fastebm_neuro.io.model_schema.progression import (
    deserialize_clock,
    deserialize_course,
    deserialize_stager,
    serialize_clock,
    serialize_course,
    serialize_stager,
)
from fastebm_neuro.io.model_schema.trials import deserialize_entry_group, serialize_entry_group
from fastebm_neuro.models.harmonization.scale_transform import ScaleTransform
from fastebm_neuro.models.ordering_result import Diagnostics
from fastebm_neuro.models.progression.clock import ClockParameters
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.staging import Stager
from fastebm_neuro.models.tabulated.course import TabulatedCourse
from fastebm_neuro.models.tabulated.staging import TabulatedStager
from fastebm_neuro.models.trial_power import EntryGroup
from fastebm_neuro.preprocessing.adjustment import Adjustment
from fastebm_neuro.preprocessing.covariates import Covariate


class TrainingMetadata(AcquisitionMetadata, total=False):
    """The acquisition metadata and the counts of the fitted scans."""

    controls: int
    patients: int
    left_out: int


@dataclass(frozen=True)
class TimelineParameters:
    """The group-level parameters of a timeline. The arrays follow the adjustment's features."""

    events: pd.DataFrame
    course: Course | TabulatedCourse
    signs: np.ndarray
    annual_covariate_drift: np.ndarray  # the change in each value per year due to the covariates
    spanned_years: tuple[float, float]  # the years that follow-up covers
    log_scale_sd: float  # the standard error of the log of the time scale
    follow_up_count: int  # affected participants with follow-up
    subtypes: dict[int, "TimelineParameters"]  # of those with enough follow-up
    entry_groups: list[EntryGroup] = field(default_factory=list)  # of trials; none in version 2


@dataclass(eq=False, repr=False)
class ModelContent:
    """The group-level content of a model: everything that its file holds."""

    events: pd.DataFrame
    settings: dict[str, Any]
    diagnostics: Diagnostics
    data: TrainingMetadata
    adjustment: Adjustment
    stager: Stager | TabulatedStager
    subtypes: dict[int, pd.DataFrame]
    timeline_parameters: TimelineParameters | None = None
    harmonization: Harmonization | None = None
    stored_atlas: Atlas | None = None
    tau_cutoffs: dict[str, float] | None = None  # in SUVR; None if the file predates them
    clock_parameters: dict[str, ClockParameters] = field(default_factory=dict)  # by marker


def serialize_model(model: ModelContent) -> Content:
    atlas = model.stored_atlas
    return {
        "data": model.data,
        "settings": model.settings,
        "diagnostics": model.diagnostics,
        "events": _serialize_events(model.events),
        "subtypes": {label: _serialize_events(table) for label, table in model.subtypes.items()},
        "adjustment": _serialize_adjustment(model.adjustment.suppress_small_effects()),
        "staging": serialize_stager(model.stager),
        "timeline": _serialize_timeline(model.timeline_parameters)
        if model.timeline_parameters
        else None,
        "atlas": _serialize_atlas(atlas) if atlas and not atlas.is_builtin else None,
        "links": _serialize_harmonization(model.harmonization) if model.harmonization else None,
        "tau_cutoffs": model.tau_cutoffs,
        "clocks": [
            {"name": name} | serialize_clock(clock)
            for name, clock in model.clock_parameters.items()
        ],
    }


def deserialize_model(content: Content) -> ModelContent:
    subtypes = content["subtypes"]
    return ModelContent(
        data=cast(TrainingMetadata, dict(content["data"])),
        settings=dict(content["settings"]),
        diagnostics=cast(Diagnostics, dict(content["diagnostics"])),
        events=_deserialize_events(content["events"]),
        subtypes={int(label): _deserialize_events(table) for label, table in subtypes.items()},
        adjustment=_deserialize_adjustment(content["adjustment"]),
        stager=deserialize_stager(content["staging"]),
        timeline_parameters=_deserialize_timeline(content["timeline"])
        if content["timeline"]
        else None,
        stored_atlas=_deserialize_atlas(content["atlas"]) if content["atlas"] else None,
        harmonization=_deserialize_harmonization(content["links"]) if content["links"] else None,
        tau_cutoffs=content["tau_cutoffs"],
        clock_parameters={
            clock["name"]: deserialize_clock(clock) for clock in content.get("clocks", [])
        },
    )


def _to_array(values: Any) -> np.ndarray:
    return np.array(values, float)


def _to_tuple(values: list[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(values)


def _serialize_events(events: pd.DataFrame) -> Content:
    return {"name": events.index.tolist()} | events.to_dict("list")


def _deserialize_events(columns: Content) -> pd.DataFrame:
    events = pd.DataFrame(columns).set_index("name").rename_axis(None)
    return events.astype({name: float for name, values in events.items() if values.isna().all()})


def _serialize_adjustment(adjustment: Adjustment) -> Content:
    return {
        "features": adjustment.features,
        "covariates": [
            {
                "name": covariate.name,
                "centre": covariate.centre,
                "levels": covariate.levels,
                "shares": covariate.level_weights,
                "limit": covariate.max_deviation,
                "small": covariate.small_levels,
                "is_pooled": covariate.is_pooled,
            }
            for covariate in adjustment.covariates
        ],
        "coefficients": adjustment.coefficients,
        "applies": adjustment.is_adjusted,
        "scale": adjustment.scale,
    }


def _deserialize_adjustment(content: Content) -> Adjustment:
    return Adjustment(
        features=tuple(content["features"]),
        covariates=tuple(
            Covariate(
                name=covariate["name"],
                centre=covariate["centre"],
                levels=_to_tuple(covariate["levels"]),
                level_weights=_to_tuple(covariate["shares"]),
                max_deviation=covariate["limit"],
                small_levels=tuple(covariate["small"]),
                is_pooled=covariate["is_pooled"],
            )
            for covariate in content["covariates"]
        ),
        coefficients=_to_array(content["coefficients"]),
        is_adjusted=np.array(content["applies"], bool),
        scale=_to_array(content["scale"]),
    )


def _serialize_timeline(timeline: TimelineParameters) -> Content:
    return {
        "events": _serialize_events(timeline.events),
        "course": serialize_course(timeline.course),
        "signs": timeline.signs,
        "ageing": timeline.annual_covariate_drift,
        "spanned": timeline.spanned_years,
        "scale_sd": timeline.log_scale_sd,
        "followed": timeline.follow_up_count,
        "entry_groups": [serialize_entry_group(group) for group in timeline.entry_groups],
        "subtypes": {
            label: _serialize_timeline(subtype) for label, subtype in timeline.subtypes.items()
        },
    }


def _deserialize_timeline(content: Content) -> TimelineParameters:
    subtypes = content["subtypes"]
    return TimelineParameters(
        events=_deserialize_events(content["events"]),
        course=deserialize_course(content["course"]),
        signs=_to_array(content["signs"]),
        annual_covariate_drift=_to_array(content["ageing"]),
        spanned_years=tuple(content["spanned"]),
        log_scale_sd=float(content["scale_sd"]),
        follow_up_count=int(content["followed"]),
        entry_groups=[deserialize_entry_group(group) for group in content.get("entry_groups", [])],
        subtypes={
            int(label): _deserialize_timeline(subtype) for label, subtype in subtypes.items()
        },
    )


def _serialize_atlas(atlas: Atlas) -> Content:
    name, parcels, vertex_labels = get_build_arguments(atlas).values()
    return {"name": name, "parcels": parcels, "places": vertex_labels}


def _deserialize_atlas(content: Content) -> Atlas:
    return build_atlas(content["name"], content["parcels"], content["places"])


def _serialize_harmonization(harmonization: Harmonization) -> Content:
    return {
        "features": harmonization.features,
        "linked": [
            {
                "source": calibration.source,
                "link": _serialize_transform(calibration.transform),
                "made": calibration.metadata,
                "people": calibration.person_count,
                "controls": calibration.control_count,
                "paired": calibration.paired_count,
                "unlinked_features": calibration.missing_features,
            }
            for calibration in harmonization.calibrations
        ],
        "left_out": [
            {"source": source, "reason": reason}
            for source, reason in harmonization.excluded_sources.items()
        ],
    }


def _deserialize_harmonization(content: Content) -> Harmonization:
    return Harmonization(
        features=tuple(content["features"]),
        calibrations=tuple(
            SourceCalibration(
                source=tuple(calibration["source"]),
                transform=_deserialize_transform(calibration["link"]),
                metadata=calibration["made"],
                person_count=calibration["people"],
                control_count=calibration["controls"],
                paired_count=calibration["paired"],
                missing_features=tuple(calibration["unlinked_features"]),
            )
            for calibration in content["linked"]
        ),
        excluded_sources={tuple(entry["source"]): entry["reason"] for entry in content["left_out"]},
    )


def _serialize_transform(transform: ScaleTransform) -> Content:
    return {
        "base": transform.reference_level,
        "knee": transform.knee,
        "level": transform.level,
        "gain": transform.gain,
        "is_imaged": transform.is_imaged,
        "power": transform.power,
        "noise": transform.noise,
        "usual_gain": transform.typical_gain,
        "gain_sd": transform.log_gain_sd,
    }


def _deserialize_transform(content: Content) -> ScaleTransform:
    return ScaleTransform(
        reference_level=_to_array(content["base"]),
        knee=_to_array(content["knee"]),
        level=_to_array(content["level"]),
        gain=_to_array(content["gain"]),
        is_imaged=np.array(content["is_imaged"], bool),
        power=float(content["power"]),
        noise=float(content["noise"]),
        typical_gain=float(content["usual_gain"]),
        log_gain_sd=float(content["gain_sd"]),
    )
