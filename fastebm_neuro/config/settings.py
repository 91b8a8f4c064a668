"""Every option and its default. The command's parser is generated from `Settings`."""

from dataclasses import dataclass, fields
from types import NoneType
from typing import Any, get_args

from fastebm_neuro.config.conditions import (
    EARLY_STOPPING,
    GRAPH_METHOD,
    GROUP_LEVEL,
    HAS_AMYLOID_STATUS,
    HAS_MAPS,
    HAS_ORDER,
    HAS_REGIONS,
    HAS_TAU_CUTOFFS,
    HAS_TIMELINE,
    NEW_FIT,
    PARTICIPANT_LEVEL,
    WITH_FIGURES,
    WITH_FIT_OR_MODEL,
    WITH_MERGING,
    WITH_MODEL,
    WITH_VALIDATION,
    WITHOUT_MODEL,
    Policy,
)
from fastebm_neuro.config.docstring import build_docstring
from fastebm_neuro.config.option import OptionSpec, define_option
from fastebm_neuro.exceptions import UsageError, format_option
from fastebm_neuro.models.methods import METHODS
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.utils.parallel import check_n_jobs

REGION_SETS = ("dk64", "dk68", "dkt62", "braak", "lobes", "vertices", "none")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of the command, for the Python API. Instances are immutable.

    The field `qc_codes` is the option `--qc-codes`. A tuple field also accepts a list or a single
    value, and `covariates=()` is `--covariates none`. An invalid value raises `InputError`.
    """

    table: str | None = define_option(
        None,
        "reading",
        "the table of scans to read, or a substring of each scan's path, if the input has several",
        metavar="NAME",
    )
    source: str | None = define_option(
        None,
        "reading",
        "the file format to read, if the input directory has several",
        choices=(
            "table",
            "petprep",
            "clinica",
            "petsurfer",
            "segstats",
            "freesurfer",
            "image",
            "surface",
        ),
    )
    pvc: str | None = define_option(
        None,
        "reading",
        "the partial-volume correction to read, if the input has several: none, yes, or a method",
        metavar="METHOD",
    )
    segmentation: str | None = define_option(
        None,
        "reading",
        "the PETPrep segmentation to read, if the input has several",
        metavar="NAME",
    )
    reference: tuple[str, ...] = define_option(
        (),
        "reading",
        "the reference region as labels, a column or a mask, or none if the values are already "
        "SUVR (default: the inferior cerebellum, or else the cerebellum)",
        metavar="REGION",
        is_none_literal=True,
    )
    frames: tuple[float, ...] = define_option(
        (),
        "reading",
        "the start and end of the frames to average, in minutes after injection (default: all "
        "frames, or for a dynamic scan the tracer's standard window)",
        metavar="MINUTES",
        value_type=float,
        minimum=0,
    )
    demographics: tuple[str, ...] = define_option(
        (),
        "reading",
        "additional tables with age, sex, diagnosis or other covariates, or a raw BIDS dataset",
        metavar="FILE",
        is_path=True,
    )
    columns: dict[str, str] = define_option(
        {},
        "reading",
        "map a role to a column header that is not recognised; the roles are id, rid, session, "
        "date, diagnosis_date, age, sex, days, months or years since baseline, diagnosis, tracer, "
        "qc, amyloid, apoe, education, site, cohort and any region, and in a long table also "
        "region and value",
        metavar="WHAT=HEADER",
    )
    ignore_columns: tuple[str, ...] = define_option(
        (), "reading", "columns to ignore, such as an unrelated date or QC flag", metavar="HEADER"
    )
    qc_codes: dict[str, str] = define_option(
        {},
        "reading",
        "the coding of the QC column, such as 1=pass 0=fail",
        metavar="CODE=RESULT",
        choices=("pass", "partial", "fail", "pending"),
    )
    sex_codes: dict[str, str] = define_option(
        {}, "reading", "the coding of the sex column, such as 1=M 2=F", metavar="CODE=SEX"
    )
    missing_codes: dict[str, Any] = define_option(
        {},
        "reading",
        "missing-value codes of a covariate, marker or score, such as CDR=8,9, or CDR=none if "
        "every number is a value",
        metavar="COLUMN=CODES",
        has_list_values=True,
    )
    date_order: str | None = define_option(
        None,
        "reading",
        "the field order of ambiguous dates such as 03/04/2020",
        choices=("dmy", "mdy"),
    )

    participant_label: tuple[str, ...] = define_option(
        (),
        "cohort",
        "the participants to read, with or without sub-",
        metavar="LABEL",
        aliases=["--participant_label"],
    )
    session_label: tuple[str, ...] = define_option(
        (),
        "cohort",
        "the sessions to read, with or without ses-",
        metavar="LABEL",
        aliases=["--session_label"],
    )
    bids_filter_file: str | None = define_option(
        None,
        "cohort",
        'a JSON file of BIDS entities to select, such as {"pet": {"run": 1}}',
        metavar="FILE",
        is_path=True,
    )
    tracer: tuple[str, ...] = define_option(
        (),
        "cohort",
        "the tracer to select, or several or all to pool (default: the only tau tracer; in a "
        "table, FTP)",
        metavar="NAME",
    )
    cohort: tuple[str, ...] = define_option(
        (),
        "cohort",
        "a cohort name for each INPUT; inputs with the same name share participant IDs (default: "
        "ADNI, or the name of the file or directory)",
        metavar="NAME",
    )
    qc: str = define_option(
        "partial", "cohort", "the minimum QC result to include", choices=("pass", "partial", "any")
    )
    window: int = define_option(
        183,
        "cohort",
        "the maximum interval in days between a scan and its diagnosis",
        metavar="DAYS",
        value_type=int,
        minimum=0,
    )
    control_label: tuple[str, ...] = define_option(
        (),
        "cohort",
        "diagnoses that define controls (default: CN and its common spellings)",
        metavar="LABEL",
        conditions=[GROUP_LEVEL],
        policy=Policy.WARN,
    )
    patient_label: tuple[str, ...] = define_option(
        (),
        "cohort",
        "diagnoses that define patients; all others are excluded (default: MCI and Dementia)",
        metavar="LABEL",
        conditions=[GROUP_LEVEL],
        policy=Policy.WARN,
    )
    amyloid: str | None = define_option(
        None,
        "cohort",
        "select by amyloid status: require controls to be negative, define patients as everyone "
        "positive, or both",
        choices=("controls", "patients", "both"),
        conditions=[GROUP_LEVEL],
        policy=Policy.WARN,
    )
    amyloid_window: int = define_option(
        730,
        "cohort",
        "the maximum interval in days between a scan and its amyloid status",
        metavar="DAYS",
        value_type=int,
        minimum=0,
        conditions=[GROUP_LEVEL, HAS_AMYLOID_STATUS],
        policy=Policy.WARN,
    )

    regions: str | None = define_option(
        None,
        "features",
        "dk64 (the default), dk68, dkt62, the composites braak or lobes, vertices, none (the "
        "default with --markers), or a file with one region per line",
        metavar="SET|FILE",
        is_path=True,
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )
    atlas: tuple[str, ...] = define_option(
        (),
        "features",
        "the left and right .annot or .label.gii files of another fsaverage parcellation, whose "
        "parcels become the regions",
        metavar="FILE",
        is_path=True,
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )
    subcortical: tuple[str, ...] = define_option(
        (),
        "features",
        "subcortical structures to add, such as hippocampus amygdala, or all",
        metavar="NAME",
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )
    bilateral: bool = define_option(
        False,
        "features",
        "average the hemispheres, weighted by volume if the input has volumes",
        value_type=bool,
        conditions=[WITHOUT_MODEL, HAS_REGIONS],
        policy=Policy.WARN,
    )
    markers: tuple[str, ...] = define_option(
        (),
        "features",
        "non-regional columns to fit as features; * is a wildcard",
        metavar="COLUMN",
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )
    direction: dict[str, str] = define_option(
        {},
        "features",
        "the direction in which a marker becomes abnormal (default: inferred from the patients)",
        metavar="MARKER=up|down",
        choices=("up", "down"),
        conditions=[NEW_FIT],
        policy=Policy.WARN,
    )
    measure: str = define_option(
        "suvr",
        "features",
        "the regional measure; thickness and volume decrease with disease",
        choices=("suvr", "thickness", "volume"),
        conditions=[HAS_REGIONS],
        policy=Policy.WARN,
    )
    covariates: tuple[str, ...] = define_option(
        ("age", "sex"),
        "features",
        "columns to regress out, with coefficients estimated in controls, or none",
        metavar="COLUMN",
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )
    categorical: tuple[str, ...] = define_option(
        (),
        "features",
        "numeric covariates to treat as categorical; site always is",
        metavar="COLUMN",
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )
    covariate_for: dict[str, Any] = define_option(
        {},
        "features",
        "restrict a covariate to some features, such as ICV=Hippocampus,WholeBrain",
        metavar="COLUMN=FEATURES",
        has_list_values=True,
        conditions=[WITHOUT_MODEL],
        policy=Policy.WARN,
    )

    method: str = define_option(
        FitOptions.method, "model", "the model to fit", choices=tuple(METHODS), conditions=[NEW_FIT]
    )
    subtypes: str | None = define_option(
        None,
        "model",
        "the number of subtypes to fit, up to 8, or auto to select it; dirichlet implies auto",
        metavar="auto|N",
        choices=("auto", *"12345678"),
        conditions=[NEW_FIT, HAS_ORDER],
    )
    tau_cutoffs: dict[str, float] = define_option(
        {},
        "model",
        "cut-offs of tau positivity, such as meta_temporal=1.3; the names are meta_temporal, "
        "braak_1 to braak_6, medial_temporal, temporoparietal, temporoparietal_high, regions and "
        "any fitted region (default: 2.5 SDs above the unaffected controls' mean)",
        metavar="NAME=SUVR",
        value_type=float,
        minimum=0.1,
        maximum=20,
        conditions=[WITH_FIT_OR_MODEL, HAS_TAU_CUTOFFS],
    )
    as_published: bool = define_option(
        FitOptions.as_published,
        "model",
        "use only the published equations: order every feature, abnormal or not, and exclude no "
        "outlying scan; unsafe for early-stage cohorts",
        value_type=bool,
        conditions=[NEW_FIT],
    )
    neighbors: int = define_option(
        FitOptions.neighbors,
        "model",
        "the number of nearest neighbours in the graph of scans; increased if the graph would be "
        "disconnected",
        metavar="K",
        value_type=int,
        minimum=1,
        conditions=[NEW_FIT, GRAPH_METHOD],
    )
    template: str = define_option(
        FitOptions.template,
        "model",
        "the statistic of the controls that defines the normal template",
        choices=("median", "mean"),
        conditions=[NEW_FIT, GRAPH_METHOD],
    )
    merge_correlated: bool = define_option(
        FitOptions.merge_correlated,
        "model",
        "merge groups of correlated features before ordering the scans",
        value_type=bool,
        conditions=[NEW_FIT, GRAPH_METHOD],
    )
    correlation: float = define_option(
        FitOptions.correlation,
        "model",
        "the mean correlation above which a group of features is merged",
        metavar="R",
        value_type=float,
        minimum=0.5,
        maximum=0.98,
        conditions=[NEW_FIT, GRAPH_METHOD, WITH_MERGING],
    )
    draws: int = define_option(
        FitOptions.draws,
        "model",
        "the maximum number of sampled orders for the mean and SD of ranks; for fastebm, 0 is "
        "Deterministic FastEBM",
        metavar="N",
        value_type=int,
        minimum=0,
        maximum=100_000,
        conditions=[NEW_FIT],
        policy=Policy.WARN,
    )
    tolerance: float | None = define_option(
        FitOptions.tolerance,
        "model",
        "stop sampling when no mean rank changes by more than this; none uses all --draws",
        metavar="RANKS",
        value_type=float,
        minimum=0,
        conditions=[NEW_FIT, EARLY_STOPPING],
    )
    resamples: int = define_option(
        FitOptions.resamples,
        "model",
        "the number of participant resamples for the 95% rank intervals; 0 skips them",
        metavar="N",
        value_type=int,
        minimum=0,
        maximum=100_000,
        conditions=[NEW_FIT],
        policy=Policy.WARN,
    )
    seed: int = define_option(
        FitOptions.seed,
        "model",
        "the random seed",
        metavar="N",
        value_type=int,
        minimum=0,
        conditions=[NEW_FIT],
        policy=Policy.WARN,
    )

    validate: bool = define_option(
        False,
        "validation",
        "also run the bootstrap, cross-validation, leave-one-site-out and sensitivity analyses",
        value_type=bool,
        conditions=[NEW_FIT, HAS_ORDER],
    )
    bootstraps: int = define_option(
        200,
        "validation",
        "the number of bootstrap refits of the whole pipeline",
        metavar="N",
        value_type=int,
        minimum=1,
        maximum=100_000,
        conditions=[NEW_FIT, WITH_VALIDATION],
        policy=Policy.WARN,
    )
    clinical: tuple[str, ...] = define_option(
        (),
        "validation",
        "scores to relate to stage and follow over time (default: MMSE and CDR, if present)",
        metavar="COLUMN",
        conditions=[NEW_FIT, HAS_ORDER],
    )
    groups: tuple[str, ...] = define_option(
        (),
        "validation",
        "test whether order and pace differ by APOE, sex, amyloid, cohort or any other column",
        metavar="COLUMN",
        conditions=[NEW_FIT, HAS_ORDER],
    )
    compare: str | None = define_option(
        None,
        "validation",
        "the output directory or model.json of another run, whose order is compared with this one",
        metavar="RUN",
        is_path=True,
        conditions=[NEW_FIT, HAS_ORDER],
    )

    epicentres: bool = define_option(
        False,
        "spread",
        "rank the candidate epicentres by distance, without a connectome",
        value_type=bool,
        conditions=[NEW_FIT, HAS_ORDER],
    )
    connectome: tuple[str, ...] = define_option(
        (),
        "spread",
        "square tables of connection strengths with region names: rank the epicentres, and test "
        "whether each table explains the order beyond distance",
        metavar="FILE",
        is_path=True,
        conditions=[NEW_FIT, HAS_ORDER],
    )

    clock: dict[str, float] = define_option(
        {},
        "timeline",
        "date each participant's crossing of a threshold by a marker, from all of its visits, such "
        "as CENTILOIDS=25",
        metavar="MARKER=THRESHOLD",
        value_type=float,
        conditions=[NEW_FIT],
    )
    trial_slowing: float = define_option(
        0.25,
        "timeline",
        "the treatment effect of a planned trial, as a fractional reduction in pace",
        metavar="SHARE",
        value_type=float,
        minimum=0.01,
        maximum=1,
        conditions=[NEW_FIT, HAS_TIMELINE],
    )
    trial_years: float = define_option(
        2.0,
        "timeline",
        "the duration of the planned trial",
        metavar="YEARS",
        value_type=float,
        minimum=0.1,
        maximum=10,
        conditions=[NEW_FIT, HAS_TIMELINE],
    )
    trial_power: float = define_option(
        0.8,
        "timeline",
        "the statistical power of the planned trial",
        metavar="SHARE",
        value_type=float,
        minimum=0.5,
        maximum=0.999,
        conditions=[NEW_FIT, HAS_TIMELINE],
    )
    trial_dropout: float = define_option(
        0.0,
        "timeline",
        "the fraction of the planned trial's participants who have no scan at its end",
        metavar="SHARE",
        value_type=float,
        minimum=0,
        maximum=0.9,
        conditions=[NEW_FIT, HAS_TIMELINE],
    )
    trial_entry: dict[str, str] = define_option(
        {},
        "timeline",
        "the planned trial's entry criteria, as labels or inclusive ranges, such as diagnosis=MCI "
        "amyloid=positive mmse=20:28 meta_temporal_suvr=1.3: (default: each quarter of the stages)",
        metavar="VARIABLE=VALUES",
        conditions=[NEW_FIT, HAS_TIMELINE],
    )
    forecast: tuple[float, ...] = define_option(
        (),
        "timeline",
        "with --model, the horizons at which to forecast each participant's values, in years after "
        "their last scan",
        metavar="YEARS",
        value_type=float,
        minimum=0,
        maximum=30,
        conditions=[PARTICIPANT_LEVEL, WITH_MODEL],
        policy=Policy.REFUSE,
    )

    model: str | None = define_option(
        None,
        "staging",
        "the model.json with which the participant level stages scans",
        metavar="FILE",
        is_path=True,
        conditions=[PARTICIPANT_LEVEL],
        policy=Policy.REFUSE,
    )
    calibrate: str | None = define_option(
        None,
        "staging",
        "a model.json to calibrate to the input's tracer or scanner at the group level, instead of "
        "fitting a new model",
        metavar="FILE",
        is_path=True,
        conditions=[GROUP_LEVEL],
        policy=Policy.REFUSE,
    )
    pages: bool = define_option(
        False,
        "staging",
        "with --model, write an HTML report for each participant, up to 1,000",
        value_type=bool,
        conditions=[PARTICIPANT_LEVEL, WITH_MODEL],
        policy=Policy.REFUSE,
    )
    assume_comparable: tuple[str, ...] = define_option(
        (),
        "staging",
        "stage scans even if their tracer, reference, pvc or frames is not known to match the "
        "model's",
        metavar="WHAT",
        choices=("tracer", "reference", "pvc", "frames"),
        conditions=[PARTICIPANT_LEVEL, WITH_MODEL],
    )

    cutoffs: tuple[int, ...] = define_option(
        (),
        "figures",
        "the ranks at which to draw cumulative maps (default: 4 8 16 32 48 64 for 64 regions, "
        "scaled for other counts)",
        metavar="RANK",
        value_type=int,
        minimum=1,
        conditions=[NEW_FIT, HAS_MAPS],
        policy=Policy.WARN,
    )
    views: tuple[str, ...] = define_option(
        ("lateral", "medial"),
        "figures",
        "any of lateral, medial, ventral and dorsal",
        metavar="VIEW",
        choices=("lateral", "medial", "ventral", "dorsal"),
        allows_empty=False,
        conditions=[NEW_FIT, WITH_FIGURES, HAS_MAPS],
        policy=Policy.WARN,
    )
    coloring: str = define_option(
        "rank",
        "figures",
        "colour the cumulative maps by rank, or distinguish new regions from earlier ones",
        choices=("rank", "new"),
        conditions=[NEW_FIT, WITH_FIGURES, HAS_MAPS],
        policy=Policy.WARN,
    )
    colormap: str = define_option(
        "plasma_r",
        "figures",
        "the matplotlib colormap for ranks",
        metavar="NAME",
        conditions=[NEW_FIT, HAS_MAPS],
        policy=Policy.WARN,
    )
    flat: bool = define_option(
        False,
        "figures",
        "draw the surface without shading",
        value_type=bool,
        conditions=[NEW_FIT, WITH_FIGURES, HAS_MAPS],
        policy=Policy.WARN,
    )
    width: str = define_option(
        "double",
        "figures",
        "the figure width: one journal column (89 mm) or two (180 mm)",
        choices=("single", "double"),
        conditions=[NEW_FIT, WITH_FIGURES],
        policy=Policy.WARN,
    )
    figure_formats: tuple[str, ...] = define_option(
        ("png", "pdf"),
        "figures",
        "any of png, pdf and svg",
        metavar="FORMAT",
        choices=("png", "pdf", "svg"),
        allows_empty=False,
        conditions=[NEW_FIT, WITH_FIGURES],
        policy=Policy.WARN,
    )

    no_figures: bool = define_option(
        False,
        "running",
        "write no figures",
        value_type=bool,
        conditions=[NEW_FIT],
        policy=Policy.WARN,
    )
    no_scan_files: bool = define_option(
        False,
        "running",
        "at the participant level, write only the shared tables, and no files per scan",
        value_type=bool,
        conditions=[PARTICIPANT_LEVEL],
        policy=Policy.WARN,
    )
    n_jobs: int | None = define_option(
        None,
        "running",
        "the number of cores; -1 is all available, and -2 all but one; results do not depend on it "
        "(default: those available, up to 8)",
        metavar="N",
        value_type=int,
        minimum=-1024,
        maximum=1024,
        aliases=["--nprocs", "--n_procs", "--n_cpus", "--n-cpus", "--nthreads"],
    )
    scheduler: str | None = define_option(
        None,
        "running",
        "the address of a Dask scheduler on which to run --validate",
        metavar="ADDRESS",
        conditions=[NEW_FIT, WITH_VALIDATION],
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is None and NoneType in get_args(option.type):
                continue
            valid_value = option.metadata["spec"].validate(option.name, value)
            object.__setattr__(self, option.name, valid_value)
        self._check_combinations()
        check_n_jobs(self.n_jobs)

    def _check_combinations(self) -> None:
        if self.frames and (len(self.frames) != 2 or self.frames[0] >= self.frames[1]):
            raise UsageError(
                f"{format_option('frames')} takes a start and a later end in minutes, such as "
                f"{format_option('frames', [80, 100])}, not {list(self.frames)}."
            )
        if len(self.atlas) not in (0, 2):
            raise UsageError(
                f"{format_option('atlas')} takes two files, for the left and the right "
                f"hemisphere, not {len(self.atlas)}."
            )
        if self.as_published and not METHODS[self.method].is_published:
            raise UsageError(
                f"{self.method} has no published form. Remove {format_option('as_published')}."
            )
        if METHODS[self.method].finds_subtypes and self.subtypes not in (None, "auto"):
            raise UsageError(
                f"{self.method} infers the number of subtypes. Use "
                f"{format_option('subtypes', 'auto')}, or another method."
            )

    @property
    def requests_subtypes(self) -> bool:
        return bool(self.subtypes) or METHODS[self.method].finds_subtypes

    @property
    def fit_options(self) -> FitOptions:
        return FitOptions(
            **{option.name: getattr(self, option.name) for option in fields(FitOptions)}
        )


def _list_options(*groups: str) -> list[str]:
    return [name for name, spec in OPTION_SPECS.items() if spec.group in groups]


DEFAULTS = Settings()
OPTION_SPECS: dict[str, OptionSpec] = {
    option.name: option.metadata["spec"] for option in fields(Settings)
}
FIT_OPTIONS = [*(option.name for option in fields(FitOptions)), "subtypes"]
FIGURE_OPTIONS = _list_options("figures")
READING_AND_FEATURE_OPTIONS = _list_options("reading", "features")
Settings.__doc__ = build_docstring(DEFAULTS)
