"""Choose the tracers whose scans are fitted or staged."""

from fastebm_neuro.data import labels
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.exceptions import (
    InputError,
    NoMatchError,
    UsageError,
    format_option,
    format_truncated_list,
)


def select_tracers(scans: Scans, requested: tuple[str, ...]) -> list[str]:
    """Resolve `requested`: tracer names, "all" for every tau tracer, or empty for the default."""
    names = list(dict.fromkeys(map(labels.normalize_tracer, requested)))
    if names and labels.ALL_TRACERS not in names:
        return _select_named_tracers(scans, names)
    tau_tracers = _list_tau_tracers(scans)
    if names:
        unknown = [tracer for tracer in tau_tracers if not labels.is_known_tracer(tracer)]
        if unknown and len(tau_tracers) > 1:
            raise InputError(
                f"{scans.name}: {format_truncated_list(unknown)} is not a known tau tracer. List "
                f"the tracers to pool with {format_option('tracer')}, from "
                f"{format_truncated_list(tau_tracers, 12)}."
            )
        return tau_tracers
    if "FTP" in tau_tracers:
        return ["FTP"]
    if len(tau_tracers) > 1:
        raise InputError(
            f"{scans.name} mixes tracers that are not comparable: "
            f"{format_truncated_list(tau_tracers)}. Select one with {format_option('tracer')}, or "
            f"pool them with {format_option('tracer', 'all')}."
        )
    return tau_tracers


def _select_named_tracers(scans: Scans, names: list[str]) -> list[str]:
    present = scans.tracers
    if present == ["AMYLOID"] and labels.is_amyloid(names[0]):
        return present
    absent = [name for name in names if name not in present]
    if absent and (present or len(names) > 1):
        advice = "It names no tracer"
        if present:
            advice = f"{format_option('tracer')} takes {format_truncated_list(present)}"
        raise NoMatchError(f"{scans.name} has no {absent[0]} scan. {advice}.")
    if len({(labels.may_be_tau(name), labels.is_amyloid(name)) for name in names}) > 1:
        raise UsageError(
            f"{format_truncated_list(names)} have different targets, and cannot be pooled."
        )
    return names


def _list_tau_tracers(scans: Scans) -> list[str]:
    """List the scans' tau tracers. Raise InputError if they are SUVR of other tracers only."""
    present = scans.tracers
    tau_tracers = [tracer for tracer in present if labels.may_be_tau(tracer)]
    if tau_tracers or not present:
        return tau_tracers
    if scans.metadata.get("measure") != "suvr":  # markers may come from any PET
        return present
    kind = "amyloid" if labels.is_amyloid(present[0]) else "other"
    raise InputError(
        f"{scans.name} holds {kind} PET ({format_truncated_list(present)}), not tau. Use tau "
        "scans, such as ADNI's UCBERKELEY_TAU_6MM, or select these with "
        f"{format_option('tracer', present[0])}."
    )
