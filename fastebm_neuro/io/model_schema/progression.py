"""The keys of a stager, a course and a clock. Those without `parameters` are tabulated."""

import numpy as np

from fastebm_neuro.io.model_schema import tabulated
from fastebm_neuro.io.model_schema.migrations import Content
from fastebm_neuro.models.progression.clock import ClockParameters
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.parameters import Parameters
from fastebm_neuro.models.progression.staging import Stager
from fastebm_neuro.models.tabulated.course import TabulatedCourse
from fastebm_neuro.models.tabulated.staging import TabulatedStager


def serialize_stager(stager: Stager | TabulatedStager) -> Content:
    if isinstance(stager, TabulatedStager):
        return tabulated.serialize_tabulated_stager(stager)
    return {
        "parameters": _serialize_parameters(stager.parameters),
        "curve_sds": stager.curve_sds,
        "directions": stager.directions,
        "last_stage": stager.last_stage,
        "columns": stager.columns,
        "has_subtypes": stager.has_subtypes,
    }


def deserialize_stager(content: Content) -> Stager | TabulatedStager:
    if "parameters" not in content:
        return tabulated.deserialize_tabulated_stager(content)
    return Stager(
        parameters=_deserialize_parameters(content["parameters"]),
        curve_sds=np.array(content["curve_sds"], float),
        directions=np.array(content["directions"], float),
        last_stage=int(content["last_stage"]),
        columns=np.array(content["columns"], int) if content["columns"] else None,
        has_subtypes=bool(content["has_subtypes"]),
    )


def serialize_course(course: Course | TabulatedCourse) -> Content:
    if isinstance(course, TabulatedCourse):
        return tabulated.serialize_tabulated_course(course)
    return {
        "parameters": _serialize_parameters(course.parameters),
        "origin": course.origin,
        "interval_scales": course.interval_scales,
    }


def deserialize_course(content: Content) -> Course | TabulatedCourse:
    if "parameters" not in content:
        return tabulated.deserialize_tabulated_course(content)
    return Course(
        parameters=_deserialize_parameters(content["parameters"]),
        origin=float(content["origin"]),
        interval_scales=tuple(content["interval_scales"]),
    )


def serialize_clock(clock: ClockParameters) -> Content:
    return {
        "threshold": clock.threshold,
        "tracer": clock.tracer,
        "center": clock.center,
        "scale": clock.scale,
        "dated_years": clock.dated_years,
        "log_scale_sd": clock.log_scale_sd,
        "follow_up_count": clock.follow_up_count,
        "origin": clock.course.origin,
        "parameters": _serialize_parameters(clock.course.parameters),
    }


def deserialize_clock(content: Content) -> ClockParameters:
    return ClockParameters(
        threshold=float(content["threshold"]),
        tracer=content["tracer"],
        center=float(content["center"]),
        scale=float(content["scale"]),
        dated_years=tuple(content["dated_years"]),
        log_scale_sd=float(content["log_scale_sd"]),
        follow_up_count=int(content["follow_up_count"]),
        course=Course(_deserialize_parameters(content["parameters"]), float(content["origin"])),
    )


def _serialize_parameters(parameters: Parameters) -> Content:
    return {
        "normal_mean": parameters.normal_mean,
        "loadings": parameters.loadings,
        "visit_loadings": parameters.visit_loadings,
        "curves": parameters.curves,
        "levels": parameters.levels,
        "event_times": parameters.event_times,
        "amplitude_sd": parameters.amplitude_sd,
        "timing_patterns": parameters.timing_patterns,
        "height_patterns": parameters.height_patterns,
        "variances": parameters.variances,
        "time_prior": parameters.time_prior,
        "unaffected_share": parameters.unaffected_share,
        "affected_count": parameters.affected_count,
        "node_stride": parameters.node_stride,
        "rate": parameters.rate,
        "pace_sd": parameters.pace_sd,
    }


def _deserialize_parameters(content: Content) -> Parameters:
    def read_rows(key: str) -> np.ndarray:
        # An empty list has lost its second dimension.
        return np.array(content[key], float).reshape(-1, len(content["normal_mean"]))

    return Parameters(
        normal_mean=np.array(content["normal_mean"], float),
        loadings=read_rows("loadings"),
        visit_loadings=read_rows("visit_loadings"),
        curves=np.array(content["curves"], float),
        levels=np.array(content["levels"], float),
        event_times=np.nan_to_num(read_rows("event_times"), nan=np.inf),
        amplitude_sd=float(content["amplitude_sd"]),
        timing_patterns=read_rows("timing_patterns"),
        height_patterns=read_rows("height_patterns"),
        variances=read_rows("variances"),
        time_prior=np.array(content["time_prior"], float),
        unaffected_share=float(content["unaffected_share"]),
        affected_count=float(content["affected_count"]),
        node_stride=int(content["node_stride"]),
        rate=float(content["rate"]),
        pace_sd=float(content["pace_sd"]),
    )
