"""Generate the files that describe the command from its parser. Run this to write them."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from fastebm_neuro import exceptions
from fastebm_neuro.config import command_line
from fastebm_neuro.config.conditions import Policy
from fastebm_neuro.config.option import OptionSpec
from fastebm_neuro.config.scope import format_condition
from fastebm_neuro.config.settings import OPTION_SPECS

ROOT = Path(__file__).parents[2]
PLAIN_SPEC = OptionSpec(group="", help="")  # for an argument that is not a field of Settings
SPECS = OPTION_SPECS | {
    "input": replace(PLAIN_SPEC, is_path=True),
    "config": replace(PLAIN_SPEC, is_path=True),
    "level": replace(PLAIN_SPEC, choices=command_line.LEVELS),
}
POLICY_LABELS = {
    Policy.WARN: "warning",
    Policy.REFUSE_EXPLICIT: "error",
    Policy.REFUSE: "always an error",
}
SCOPE_TEXT = """\
An option with a non-default value that cannot take effect is reported, with or without \
`--dry-run`. The last two columns of each table say when and how:

| Otherwise | On the command line | From `--config`, or in a `Settings` |
|---|---|---|
| warning | A warning | A warning |
| error | Exit code 64 | A warning, so that one file serves both levels |
| always an error | Exit code 64 | Exit code 64 |

A condition that starts with "if" depends on the data, and gives a warning. Those on the fit's \
result are not checked by `--dry-run`."""


def list_actions(group):
    return [action for action in group._group_actions if action.dest not in ("help", "version")]


def get_boutiques_type(action, spec):
    if action.nargs == 0:
        return "Flag"
    if action.dest in ("regions", "tolerance"):  # these also take keywords
        return "String"
    if spec.is_path:
        return "File"
    return "Number" if spec.value_type in (int, float) else "String"


def describe_input(action):
    spec = SPECS.get(action.dest, PLAIN_SPEC)
    entry = {
        "id": action.dest,
        "name": action.dest.replace("_", " "),
        "description": action.help.replace("%%", "%"),
        "type": get_boutiques_type(action, spec),
        "value-key": f"[{action.dest.upper()}]",
        "optional": bool(action.option_strings),
        "command-line-flag": next(iter(action.option_strings), None),
        "list": action.nargs == "+" or None,
        "integer": spec.value_type is int or None,
        "value-choices": None if spec.container else spec.choices,
    }
    return {name: value for name, value in entry.items() if value is not None}


def list_error_codes():
    return [
        {"code": error_class.exit_code, "description": error_class.__doc__}
        for error_class in vars(exceptions).values()
        if hasattr(error_class, "exit_code")
    ]


def build_descriptor():
    parser = command_line.build_parser()
    actions = [action for group in parser._action_groups for action in list_actions(group)]
    inputs = list(map(describe_input, actions))
    content = {
        "name": parser.prog,
        "description": parser.description,
        "tool-version": version("fastebm-neuro"),
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(item["value-key"] for item in inputs)]),
        "container-image": {"type": "docker", "image": "fastebm-neuro", "entrypoint": True},
        "inputs": inputs,
        "output-files": [{"id": "derivative", "name": "derivative", "path-template": "[OUTPUT]"}],
        "error-codes": list_error_codes(),
    }
    return json.dumps(content, indent=2) + "\n"


def format_row(cells):
    return f"| {' | '.join(cells)} |"


def format_scope(action):
    """Return the cells for an option's conditions and policy, or [] if it always applies."""
    spec = SPECS.get(action.dest, PLAIN_SPEC)
    if not spec.conditions:
        return []
    with exceptions.name_command_options():
        return ["; ".join(map(format_condition, spec.conditions)), POLICY_LABELS[spec.policy]]


def format_usage(action):
    words = [*action.option_strings[:1], action.metavar or "|".join(action.choices or [])]
    if action.nargs == "+":
        words.append("...")
    return " ".join(filter(None, words)).replace("|", "\\|")


def format_help(action):
    help_text = action.help.replace("%%", "%")
    aliases = [f"`{flag}`" for flag in action.option_strings[1:] if not flag.startswith("--no-")]
    return f"{help_text} (also {', '.join(aliases)})" if aliases else help_text


def build_options_page():
    parser = command_line.build_parser()
    lines = ["# Options", "", "```", (parser.usage % {"prog": parser.prog}), "```", ""]
    lines += ["`make interface` writes this page from the parser.", "", SCOPE_TEXT]
    for group in parser._action_groups:
        has_scopes = any(map(format_scope, list_actions(group)))
        headers = ["Argument", "Meaning", *(["Applies only", "Otherwise"] if has_scopes else [])]
        lines += ["", f"## {group.title.capitalize()}", "", format_row(headers)]
        lines.append("|---" * len(headers) + "|")
        for action in list_actions(group):
            cells = [f"`{format_usage(action)}`", format_help(action)]
            if has_scopes:
                cells += format_scope(action) or ["", ""]
            lines.append(format_row(cells))
    lines += ["", "## Exit codes", "", "| Code | Meaning |", "|---|---|"]
    error_codes = sorted(list_error_codes(), key=lambda error: error["code"])
    lines += [f"| {error['code']} | {error['description']} |" for error in error_codes]
    return "\n".join([*lines, ""])


BUILDERS = {"bids_app/descriptor.json": build_descriptor, "docs/options.md": build_options_page}

if __name__ == "__main__":
    for name, build_text in BUILDERS.items():
        (ROOT / name).write_text(build_text(), "utf-8")
