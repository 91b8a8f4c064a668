"""A group run as read from its output directory: the only input of the figures and the report."""

import io
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.config.settings_file import load_settings
from fastebm_neuro.data.titles import format_feature_title
from fastebm_neuro.estimators import event_table
from fastebm_neuro.estimators.model import Model, load
from fastebm_neuro.exceptions import InputError, MissingInputError
from fastebm_neuro.io.writers.files import format_tsv
from fastebm_neuro.io.writers.tables import Tables
from fastebm_neuro.models.methods import METHODS, SUBTYPE_METHOD, Method
from fastebm_neuro.reporting.measurement_text import get_feature_noun
from fastebm_neuro.validation import AnswerKind

# These can hold a user's labels, which must not be parsed as numbers.
TEXT_COLUMNS = (
    "name",
    "step",
    "stages",
    "measure",
    "site",
    "source",
    "group",
    "against",
    "grouping",
    "label",
    "network",
    "clinical_score",
)
REMEDY = "Run the group level again."


@dataclass(frozen=True)
class FigurePreview:
    """A figure as the report embeds it."""

    name: str  # its path in figures/, without a suffix
    caption: str
    table_name: str  # likewise, in tables/
    subtype: int | None
    section: str
    jpeg: bytes


@dataclass(frozen=True)
class DrawnFigure:
    files: dict[str, bytes]  # by path in figures/
    preview: FigurePreview | None


@dataclass(frozen=True)
class SavedAnswer:
    """A row of tables/validation/answers.tsv; see `validation.Answer`."""

    table_name: str  # its path in tables/, without a suffix
    kind: AnswerKind
    question: str
    yes: bool
    text: str
    grouping: str | None

    @property
    def name(self) -> str:
        return Path(self.table_name).name

    @property
    def conclusion(self) -> str:
        """The text up to the end of the first sentence that closes with its statistics."""
        return re.split(r"(?<=\)\.) ", self.text)[0]


@dataclass(frozen=True)
class SavedRun:
    """The results of the whole cohort, or of one `subtype`."""

    directory: Path
    model: Model
    settings: Settings
    subtype: int | None = None

    @classmethod
    def load(cls, directory: Path) -> "SavedRun":
        if not (directory / "tables/regions.tsv").exists():
            raise MissingInputError(
                f"{directory} has no tables/regions.tsv. Give the output directory of a group run."
            )
        model = load(directory / "model.json")
        return cls(directory, model, load_settings(directory / "logs/settings.toml"))

    @property
    def prefix(self) -> str:
        """The subdirectory of tables/ and figures/, with its slash; "" for the whole cohort."""
        return f"subtype-{self.subtype}/" if self.subtype else ""

    @cached_property
    def subtypes(self) -> list["SavedRun"]:
        return [replace(self, subtype=label) for label in self.model.subtypes]

    @property
    def has_multiple_subtypes(self) -> bool:
        return len(self.subtypes) > 1

    def has_table(self, name: str) -> bool:
        return self._get_table_path(name).exists()

    def read_table(self, name: str, *numeric_columns: str) -> pd.DataFrame:
        """Read a table, indexed by its first column, and check that it has `numeric_columns`."""
        path = self._get_table_path(name)
        try:
            table = pd.read_csv(
                self._get_table_source(name),
                sep="\t",
                na_values="n/a",
                keep_default_na=False,
                dtype=dict.fromkeys(TEXT_COLUMNS, str),
            )
            for column in numeric_columns:
                table[column].to_numpy(float)
        except OSError as error:
            raise MissingInputError(f"Cannot open {path}: {error.strerror}. {REMEDY}") from None
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} was changed ({error}). {REMEDY}") from None
        table = table.set_index(table.columns[0])
        table.attrs["as_published"] = self.settings.as_published
        table.attrs["measure"] = self.model.data.get("measure")
        return table.rename(index=_unescape_formula, columns=_unescape_formula)

    def _get_table_source(self, name: str) -> Path | io.StringIO:
        return self._get_table_path(name)

    def _get_table_path(self, name: str) -> Path:
        return self.directory / f"tables/{self.prefix}{name}.tsv"

    @property
    def atlas(self) -> Atlas:
        return self.model.atlas

    def format_title(self, name: Any) -> str:
        return format_feature_title(self.atlas, name)

    @property
    def method_name(self) -> str:
        return SUBTYPE_METHOD if self.subtype else self.model.settings["method"]

    @property
    def method(self) -> Method:
        return METHODS[self.method_name]

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each feature, earliest first."""
        columns = ("rank", "rank_median", "rank_low", "rank_high")
        return self.read_table(self.atlas.parcel_type, *columns)

    @cached_property
    def region_events(self) -> pd.DataFrame:
        """The same as `events`, except that vertices are aggregated by region."""
        return self.read_table("regions", "rank", "rank_median")

    @cached_property
    def n_reached(self) -> int:
        return len(event_table.select_reached(self.events))

    @cached_property
    def normal_names(self) -> pd.Index:
        """The names of `region_events` that are not abnormal in this cohort."""
        events = self.region_events
        return events.index.difference(event_table.select_reached(events).index, sort=False)

    @cached_property
    def is_order_uncertain(self) -> bool:
        return event_table.is_order_uncertain(self.events)

    @property
    def reportable_order(self) -> list[str]:
        """The reached names of `region_events`, earliest first; empty if the order is uncertain."""
        if self.is_order_uncertain:
            return []
        return list(event_table.select_reached(self.region_events).index)

    @cached_property
    def answers(self) -> list[SavedAnswer]:
        table = self.read_table("validation/answers", "yes")
        if not {"kind", "grouping"} <= set(table) or not table["kind"].isin(list(AnswerKind)).all():
            path = self._get_table_path("validation/answers")
            raise InputError(f"{path} lacks valid kind and grouping columns. {REMEDY}")
        return [
            SavedAnswer(
                table_name=f"validation/{row.Index}",
                kind=AnswerKind(row.kind),
                question=row.question,
                yes=bool(row.yes),
                text=row.answer,
                grouping=None if pd.isna(row.grouping) else _unescape_formula(row.grouping),
            )
            for row in table.itertuples()
        ]

    def select_answers(self, kind: AnswerKind) -> list[SavedAnswer]:
        return [answer for answer in self.answers if answer.kind == kind]

    @cached_property
    def clocks(self) -> pd.DataFrame:
        """A row for each marker clock, by the marker's name."""
        return self.read_table("clocks") if self.has_table("clocks") else pd.DataFrame()

    @cached_property
    def logged_warnings(self) -> list[str]:
        path = self.directory / "logs/warnings.txt"
        return path.read_text("utf-8").splitlines() if path.exists() else []

    @cached_property
    def flow(self) -> pd.Series:
        """Scan counts: those read, those excluded by reason, and those fitted."""
        return self.read_table("flow", "scans")["scans"]

    @property
    def n_fitted(self) -> int:
        """The number of fitted scans, which is one per participant."""
        return self.flow.iloc[-1]

    @cached_property
    def is_mapped(self) -> bool:
        """Whether any feature is a parcel of the atlas."""
        return bool(self.events.index.isin(self.atlas.parcels.index).any())

    @cached_property
    def is_cortical(self) -> bool:
        """Whether any feature covers a part of the cortex."""
        return not self.atlas.expand_to_cortex(self.events["rank"]).empty

    @property
    def feature_noun(self) -> str:
        return get_feature_noun(self.atlas, self.events.index)


@dataclass(frozen=True)
class PendingRun(SavedRun):
    """A run whose `tables` are not written yet. They are read as their files will be."""

    tables: Tables = field(kw_only=True)

    def has_table(self, name: str) -> bool:
        return self.prefix + name in self.tables

    def _get_table_source(self, name: str) -> io.StringIO:
        return io.StringIO(format_tsv(self.tables[self.prefix + name].data))


def _unescape_formula(label: Any) -> Any:
    """Remove the apostrophe that keeps spreadsheets from evaluating `label` as a formula."""
    is_escaped = isinstance(label, str) and label[:1] == "'" and label[1:].lstrip()[:1] in "=+-@"
    return label[1:] if is_escaped else label
