"""Find the columns of a wide table that hold a regional measure."""

from dataclasses import replace

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.region_names import RegionHeader
from fastebm_neuro.exceptions import InputError, format_option
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.layouts.freesurfer import can_hold_measure
from fastebm_neuro.io.studies import adni


def find_region_columns(source: MappedTable, measure: str) -> dict[str, RegionHeader]:
    """Return, by header, the columns that name a region and `measure`.

    For the measure of the settings, these include the headers that state no measure, and those
    that `settings.columns` assigns to a region.
    """
    parsed_headers = {
        header: parsed for header in source.table.headers if (parsed := source.parse_region(header))
    }
    columns = {
        header: parsed for header, parsed in parsed_headers.items() if parsed.measure == measure
    }
    if measure != source.settings.measure:
        return columns
    if can_hold_measure(source, measure):
        covered_regions = {parsed.region for parsed in columns.values()}
        for header, parsed in parsed_headers.items():
            if not parsed.measure and parsed.region not in covered_regions:
                columns[header] = parsed
    for name, user_header in source.settings.columns.items():
        target = source.parse_region(name)
        if target and (assigned_header := source.table.find_user_header(user_header)):
            columns = {
                header: parsed
                for header, parsed in columns.items()
                if parsed.region != target.region
            }
            columns[assigned_header] = replace(target, measure=measure)
    return columns


def find_pvc_states(source: MappedTable) -> set[str | None]:
    """Return the SUVR columns' partial-volume correction: "yes", "none", or None if unknown."""
    pvc_flags = {parsed.has_pvc for parsed in find_region_columns(source, "suvr").values()}
    if True in pvc_flags:
        return {"yes" if has_pvc else "none" for has_pvc in pvc_flags}
    return {adni.infer_pvc(source.table)}


def get_requested_pvc_state(settings: Settings) -> str | None:
    """Reduce `settings.pvc` to "yes" or "none", since a table does not name its method."""
    return settings.pvc and ("none" if settings.pvc.lower() == "none" else "yes")


def group_headers_by_region(source: MappedTable, measure: str) -> dict[str, list[str]]:
    """Return each region's headers for `measure`, all with the same partial-volume correction."""
    columns = find_region_columns(source, measure)
    if measure == "suvr" and len(find_pvc_states(source)) > 1:
        if not source.settings.pvc:
            raise InputError(
                f"{source.table.name} has columns with and without partial-volume correction, "
                f"which cannot be mixed. Select one kind with {format_option('pvc', 'yes')} or "
                f"{format_option('pvc', 'none')}."
            )
        has_pvc = get_requested_pvc_state(source.settings) == "yes"
        columns = {
            header: parsed for header, parsed in columns.items() if parsed.has_pvc == has_pvc
        }
    headers_by_region: dict[str, list[str]] = {}
    for header, parsed in columns.items():
        headers_by_region.setdefault(parsed.region, []).append(header)
    return headers_by_region
