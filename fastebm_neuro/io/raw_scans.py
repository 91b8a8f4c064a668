"""The result that the readers of all input formats share."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fastebm_neuro.data.metadata import AcquisitionMetadata
from fastebm_neuro.io.columns.mapped_table import MappedTable


@dataclass(frozen=True)
class RawScanTable:
    """Regional values by scan, before range checks and before clinical data are joined.

    Attributes
    ----------
    scans
        By scan: `participant_id`, `person`, `session`, `date` (days since 1970), `tracer`, `qc`
        and `location`.
    values, volumes
        Shape (n_scans, n_regions).
    scan_source
        The table with a row for each scan, if there is one. `scans["row"]` indexes it.
    other_sources
        The other tables of the input that have participant ids.
    unread_tracers
        The tracers whose scans are listed without values.
    """

    name: str
    scans: pd.DataFrame
    values: pd.DataFrame
    volumes: pd.DataFrame | None
    metadata: AcquisitionMetadata
    files: list[Path]
    scan_source: MappedTable | None
    other_sources: list[MappedTable]
    unread_tracers: tuple[str, ...] = ()


@dataclass(frozen=True)
class OpenedInput:
    """One input's scans, and the tables from `Settings.demographics` (`user_sources`)."""

    raw: RawScanTable
    user_sources: list[MappedTable]

    @property
    def clinical_sources(self) -> list[MappedTable]:
        """The tables that can be joined to the scans, in order of precedence."""
        return self.user_sources + self.raw.other_sources

    @property
    def sources(self) -> list[MappedTable]:
        """The table of scans, if there is one, followed by `clinical_sources`."""
        return [*filter(None, [self.raw.scan_source]), *self.clinical_sources]
