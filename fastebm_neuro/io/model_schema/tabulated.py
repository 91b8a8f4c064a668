"""The keys of the stagers and courses with tabulated curves, from format versions 1 and 2."""

from typing import Any

import numpy as np

from fastebm_neuro.io.model_schema.migrations import Content
from fastebm_neuro.models.tabulated.course import TabulatedCourse
from fastebm_neuro.models.tabulated.curves import TabulatedCurves
from fastebm_neuro.models.tabulated.staging import TabulatedStager, TabulatedSubtype
from fastebm_neuro.models.tabulated.visits import VisitModel


def serialize_tabulated_stager(stager: TabulatedStager) -> Content:
    entries = [
        {
            "signs": stager.directions,
            "event_times": subtype.event_times,
            "time_sd": subtype.event_time_sd,
            "curves": _serialize_curves(subtype.curves),
            "last_stage": subtype.last_stage,
            "columns": stager.columns,
        }
        for subtype in stager.subtypes
    ]
    return {"stagers": entries, "shares": stager.shares} if stager.has_subtypes else entries[0]


def deserialize_tabulated_stager(content: Content) -> TabulatedStager:
    has_subtypes = "stagers" in content
    entries = content["stagers"] if has_subtypes else [content]
    first = entries[0]  # every subtype repeats the same signs and columns
    return TabulatedStager(
        subtypes=tuple(
            TabulatedSubtype(
                curves=_deserialize_curves(entry["curves"]),
                event_times=np.nan_to_num(_to_array(entry["event_times"]), nan=np.inf),
                event_time_sd=float(entry["time_sd"]),
                last_stage=int(entry["last_stage"]),
            )
            for entry in entries
        ),
        shares=_to_array(content["shares"] if has_subtypes else [1]),
        directions=_to_array(first["signs"]),
        columns=np.array(first["columns"], int) if first["columns"] else None,
        has_subtypes=has_subtypes,
    )


def serialize_tabulated_course(course: TabulatedCourse) -> Content:
    model = course.model
    return {
        "curves": _serialize_curves(model.curves),
        "noise": {
            "base": model.base_variance,
            "gain": model.variance_gain,
            "growth": model.variance_growth,
        },
        "retest": {
            "variance": model.retest_variance,
            "loading": model.retest_loading,
            "wander": model.random_walk_variance,
            "drift": model.drift,
            "growth": model.retest_growth,
        },
        "years": model.node_years,
        "pace_sd": model.log_pace_sd,
        "widening": course.interval_scales,
    }


def deserialize_tabulated_course(content: Content) -> TabulatedCourse:
    noise = content["noise"]
    retest = content["retest"]
    model = VisitModel(
        curves=_deserialize_curves(content["curves"]),
        node_years=_to_array(content["years"]),
        log_pace_sd=float(content["pace_sd"]),
        base_variance=_to_array(noise["base"]),
        variance_gain=_to_array(noise["gain"]),
        variance_growth=_to_array(noise["growth"]),
        retest_variance=_to_array(retest["variance"]),
        retest_loading=_to_array(retest["loading"]),
        retest_growth=_to_array(retest["growth"]),
        random_walk_variance=_to_array(retest["wander"]),
        drift=_to_array(retest["drift"]),
    )
    return TabulatedCourse(model, interval_scales=tuple(content["widening"]))


def _serialize_curves(curves: TabulatedCurves) -> Content:
    return {
        "normal": curves.normal_mean,
        "rise": curves.trajectory,
        "noise": curves.noise_sd,
        "loadings": curves.loadings,
        "timing": curves.timing,
        "amplitude_sd": curves.amplitude_sd,
        "prior": curves.prior,
        "tail_degrees": curves.degrees_of_freedom,
    }


def _deserialize_curves(content: Content) -> TabulatedCurves:
    feature_count = len(content["normal"])
    timing = _to_array(content["timing"])
    return TabulatedCurves(
        normal_mean=_to_array(content["normal"]),
        trajectory=_to_array(content["rise"]),
        noise_sd=_to_array(content["noise"]),
        # An empty list has lost its second dimension.
        loadings=_to_array(content["loadings"]).reshape(-1, feature_count),
        timing=timing if timing.size else timing.reshape(0, feature_count),
        amplitude_sd=float(content["amplitude_sd"]),
        prior=_to_array(content["prior"]),
        degrees_of_freedom=float(content["tail_degrees"]),
    )


def _to_array(values: Any) -> np.ndarray:
    return np.array(values, float)
