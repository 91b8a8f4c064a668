"""Read the tables of participants and sessions in a derivative and in its raw dataset."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import ALL_TRACERS, may_be_tau, normalize_tracer
from fastebm_neuro.exceptions import InvalidBidsError
from fastebm_neuro.io.bids.scan_files import parse_entities
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.identifiers import normalize_id
from fastebm_neuro.io.tables.assembled import AssembledTable, Record, list_records
from fastebm_neuro.io.tables.cells import read_texts
from fastebm_neuro.io.tables.files import read_json, read_tables
from fastebm_neuro.io.tables.table import Table


def list_dataset_roots(root: Path, settings: Settings) -> list[Path]:
    """Return `root`, then the raw datasets that it links to, is inside, or was given with."""
    roots = [root]
    description_path = root / "dataset_description.json"
    if description_path.exists():
        links = read_json(description_path, InvalidBidsError).get("DatasetLinks")
        link = links.get("raw") if isinstance(links, dict) else None
        if isinstance(link, str):
            roots.append(
                root / (unquote(urlsplit(link).path) if link.startswith("file:") else link)
            )
    roots += [path.parent for path in root.resolve().parents[:2] if path.name == "derivatives"]
    roots += map(Path, settings.demographics)
    return list({path.resolve(): path for path in roots if path.is_dir()}.values())


def read_participant_tables(
    root: Path, settings: Settings, people: set[str] | None = None
) -> list[MappedTable]:
    """Read *_scans.tsv, sessions.tsv, phenotype/ and participants.tsv; the most specific first.

    `people`, if given, limits the per-participant files to these normalized ids.
    """

    def list_files(*patterns: str) -> list[Path]:
        paths = (path for pattern in patterns for path in root.glob(pattern))
        return sorted(
            path
            for path in paths
            if people is None or normalize_id(path.relative_to(root).parts[0]) in people
        )

    scan_lists = list_files("sub-*/sub-*_scans.tsv", "sub-*/ses-*/sub-*_scans.tsv")
    session_tables: list[Table] = [
        *_read_scan_lists(scan_lists, settings),
        *_read_session_lists(list_files("sub-*/sub-*_sessions.tsv")),
        *(read_tables(path)[0] for path in root.glob("sessions.tsv")),
    ]
    sources = [MappedTable(table, settings, "visits") for table in session_tables]
    for source in sources:
        source.has_session_dates = True
    for path in sorted(root.glob("phenotype/[!.]*.tsv")):
        sources.append(MappedTable(read_tables(path)[0], settings, "visits"))
    for path in root.glob("participants.tsv"):
        sources.append(MappedTable(read_tables(path)[0], settings, "baseline"))
    for source in sources:
        if not source.get_header("id"):
            raise InvalidBidsError(f"{source.table.files[0]} has no participant_id column. Add it.")
    return sources


def _read_session_lists(paths: list[Path]) -> list[AssembledTable]:
    """Concatenate the participants' *_sessions.tsv into at most one table."""
    rows: list[Record] = []
    locations: list[str] = []
    for path in paths:
        table = read_tables(path)[0]
        rows += [record | {"participant_id": path.parent.name} for record in list_records(table)]
        locations += table.locations
    return (
        [AssembledTable.from_records("sub-*_sessions.tsv", rows, locations, paths)] if rows else []
    )


def _read_scan_lists(paths: list[Path], settings: Settings) -> list[AssembledTable]:
    """Take from each file the `acq_time` of the image that the regional values come from."""
    rows: list[Record] = []
    locations: list[str] = []
    for path in paths:
        table = read_tables(path)[0]
        filename_header = table.find_header("filename")
        time_header = table.find_header("acq_time")
        if not filename_header or not time_header:
            continue
        times = read_texts(table, time_header).dropna()
        if times.empty:
            continue
        filenames = read_texts(table, filename_header).fillna("")
        row = min(times.index, key=lambda row: (_rank_image(filenames[row], settings), times[row]))
        entities = parse_entities(path.name)
        session = f"ses-{entities['ses']}" if "ses" in entities else ""
        participant_id = path.parent.parent.name if session else path.parent.name
        rows.append(
            {"participant_id": participant_id, "session_id": session, "acq_time": times[row]}
        )
        locations.append(table.format_location(row))
    return [AssembledTable.from_records("sub-*_scans.tsv", rows, locations, paths)] if rows else []


def _rank_image(filename: str, settings: Settings) -> tuple[bool, bool]:
    """Return a sort key that puts the requested modality, and then the requested tracer, first."""
    modality = "pet" if settings.measure == "suvr" else "anat"
    tracer = normalize_tracer(parse_entities(filename).get("trc", ""))
    requested = set(map(normalize_tracer, settings.tracer)) - {ALL_TRACERS}
    is_requested = tracer in requested if requested else may_be_tau(tracer)
    return not filename.startswith(f"{modality}/"), not is_requested
