"""FreeSurfer's aparcstats2table and asegstats2table output, with a file for each hemisphere."""

import re

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.tables.assembled import AssembledTable, Record, list_records

ScanKey = tuple[str, str, str]  # person, session and date


def join_region_tables(sources: list[MappedTable]) -> MappedTable:
    """Outer-join tables that hold different regions of the same scans."""
    records: dict[ScanKey, Record] = {}
    locations: dict[ScanKey, list[str]] = {}
    for source in sources:
        id_header = source.require_header("id")
        keys = zip(
            source.people.fillna(""),
            source.sessions.fillna(""),
            map(str, source.dates),
            strict=True,
        )
        rows_by_key: dict[ScanKey, int] = {}
        for row, (key, record) in enumerate(zip(keys, list_records(source.table), strict=True)):
            if rows_by_key.setdefault(key, row) != row:
                raise InputError(
                    f"{source.table.format_location(rows_by_key[key], row)} have the same id, so "
                    "they cannot be joined to the other regions. Give each scan a unique id, such "
                    "as sub-01_ses-02."
                )
            records.setdefault(key, {"participant_id": record.pop(id_header)}).update(record)
            locations.setdefault(key, []).append(source.table.format_location(row))
    table = AssembledTable.from_records(
        " + ".join(source.table.name for source in sources),
        list(records.values()),
        ["; ".join(scan_locations) for scan_locations in locations.values()],
        [file for source in sources for file in source.table.files],
    )
    joined = MappedTable(table, sources[0].settings, atlas=sources[0].atlas)
    joined.file_headers = [header for source in sources for header in source.file_headers]
    joined.is_pivoted = any(source.is_pivoted for source in sources)
    return joined


def can_hold_measure(source: MappedTable, measure: str) -> bool:
    """False if the first header, as asegstats2table writes it, states another measure."""
    match = re.fullmatch(r"measure:(\w+)", source.table.headers[0].casefold())
    return not match or {"mean": "suvr"}.get(match[1], match[1]) == measure
