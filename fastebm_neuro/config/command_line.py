"""The commands' argument parsers, generated from `Settings`."""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from fastebm_neuro.config.settings import DEFAULTS, FIGURE_OPTIONS, OPTION_SPECS
from fastebm_neuro.exceptions import UsageError

EXAMPLES = """\
examples:
  fastebm-neuro downloads/ out/ group
  fastebm-neuro bids/derivatives/petprep/ out/ group --pvc none --dry-run
  fastebm-neuro bids/ out/ participant --participant-label 01 --model model.json
  fastebm-neuro downloads/ lab.csv out/ group --tracer all --groups APOE
  fastebm-neuro tau.csv out/ group --demographics people.csv --covariates age sex site
  fastebm-neuro thickness.csv out/ group --measure thickness --control-label hc
"""
LEVELS = ("group", "participant")


class NoOpFlag(NamedTuple):
    """A flag that job scripts pass to any BIDS App, and that has no effect here."""

    aliases: list[str]
    metavar: str | None
    reason: str


NO_OP_FLAGS = {
    "skip_bids_validation": NoOpFlag(
        ["--skip_bids_validation", "--skip-bids-validator", "--skip_bids_validator"],
        None,
        "the BIDS validator is never run",
    ),
    "work_dir": NoOpFlag(
        ["--work_dir", "-w"], "DIRECTORY", "temporary files are written inside OUTPUT"
    ),
    "mem_mb": NoOpFlag(
        ["--mem_mb", "--mem", "--mem-gb", "--mem_gb"],
        "SIZE",
        "no memory limit is set, and fewer --n-jobs use less memory",
    ),
    "omp_nthreads": NoOpFlag(
        ["--omp_nthreads"],
        "N",
        "each process uses one linear-algebra thread, unless OMP_NUM_THREADS is set",
    ),
    "notrack": NoOpFlag([], None, "no usage data are ever sent"),
}


class Parser(argparse.ArgumentParser):
    """Raises UsageError for invalid arguments, instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


class _VersionAction(argparse.Action):
    """Looks the version up only when asked, which keeps --help quick."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version("fastebm-neuro"))
        parser.exit()


def _create_parser(name: str, description: str, **options: Any) -> Parser:
    return Parser(
        prog=name,
        description=description,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        **options,
    )


def build_parser() -> Parser:
    parser = _create_parser(
        "fastebm-neuro",
        "Order brain regions by when they become abnormal, with FastEBM.",
        usage="%(prog)s INPUT [INPUT ...] OUTPUT {group,participant} [options]",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "input",
        metavar="INPUT",
        nargs="+",
        help="a BIDS or CAPS directory, a directory of ADNI downloads, or one table; the "
        "group level pools several",
    )
    parser.add_argument("output", metavar="OUTPUT", help="the output directory")
    parser.add_argument(
        "level",
        metavar="LEVEL",
        help="group fits a model; participant writes each participant's values and, with "
        "--model, their stage",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="a TOML file of settings, such as a run's logs/settings.toml; options override it",
    )
    groups = _add_options(parser, list(OPTION_SPECS))
    groups["running"].add_argument(
        "--dry-run", action="store_true", help="show the cohort; fit and write nothing"
    )
    groups["running"].add_argument(
        "--verbose", "-v", action="count", help="also log the options that are not at their default"
    )
    compatibility = parser.add_argument_group("accepted for job scripts")
    for name, flag in NO_OP_FLAGS.items():
        keywords: dict[str, Any] = {"help": f"has no effect: {flag.reason}"}
        keywords |= {"metavar": flag.metavar} if flag.metavar else {"action": "store_true"}
        compatibility.add_argument(format_flag(name), *flag.aliases, **keywords)
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    return parser


def build_figures_parser() -> Parser:
    parser = _create_parser(
        "fastebm-neuro-figures",
        "Redraw a group run's figures and report, without refitting. Omitted options keep the "
        "run's values.",
    )
    parser.add_argument("output", metavar="OUTPUT", help="the output directory of a group run")
    _add_options(parser, [*FIGURE_OPTIONS, "n_jobs"])
    return parser


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_options(parser: Parser, names: Sequence[str]) -> dict[str, Any]:
    """Add these fields of `Settings`, and return the argument groups by title."""
    groups: dict[str, Any] = {}
    for name in names:
        spec = OPTION_SPECS[name]
        if spec.group not in groups:
            groups[spec.group] = parser.add_argument_group(spec.group)
        groups[spec.group].add_argument(format_flag(name), *spec.aliases, **_build_keywords(name))
    return groups


def _build_keywords(name: str) -> dict[str, Any]:
    """Return the keywords of `add_argument` for an option."""
    spec = OPTION_SPECS[name]
    default = getattr(DEFAULTS, name)
    help_text = spec.help.replace("%", "%%")
    if spec.value_type is bool:
        # A redraw keeps the saved value of flat, so it needs --no-flat to undo it.
        action = argparse.BooleanOptionalAction if name == "flat" else "store_true"
        return {"help": help_text, "action": action}
    if default not in (None, (), {}):
        help_text += f" (default: {' '.join(default) if spec.container else default})"
    keywords = {"help": help_text, "metavar": spec.metavar}
    if spec.container:
        return keywords | {"nargs": "+", "action": "extend"}
    return keywords | {"choices": spec.choices}


def _parse_value(name: str, raw_value: Any) -> Any:
    """Split and convert the words that follow a flag. `Settings` validates the result."""
    spec = OPTION_SPECS[name]
    if spec.container is dict:
        if not all("=" in word for word in raw_value):
            raise UsageError(
                f"{format_flag(name)} takes pairs ({spec.metavar}), not {' '.join(raw_value)}."
            )
        pairs = dict(word.split("=", 1) for word in raw_value)
        if spec.has_list_values:
            return {key: text.split(",") for key, text in pairs.items()}
        return {key: _parse_scalar(spec.value_type, text) for key, text in pairs.items()}
    if spec.container is tuple:
        words = raw_value
        if not spec.is_path:
            words = [word.strip() for word in ",".join(words).split(",") if word.strip()]
        if words == ["none"] and spec.is_emptied_by_none:
            return []
        return [_parse_scalar(spec.value_type, word) for word in words]
    return _parse_scalar(spec.value_type, raw_value)


def _parse_scalar(value_type: type, word: Any) -> Any:
    try:
        return value_type(word)
    except ValueError:
        return None if word.lower() == "none" else word


def parse_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the values of the fields of `Settings` that the command line sets."""
    return {name: _parse_value(name, arguments[name]) for name in OPTION_SPECS if name in arguments}
