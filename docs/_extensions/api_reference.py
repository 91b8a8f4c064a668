"""Expand `<!-- api: MODULE PREFIX... -->` into the reference of a module's public names.

With prefixes, only names defined in those subpackages are listed. `<!-- api-class: PATH -->`
documents a class that is returned by a public function but not exported.
"""

import inspect
import re
from importlib import import_module
from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

import fastebm_neuro as fe

# Members that only the package's own modules call. Listing them would make them public.
INTERNAL_MEMBERS = {
    "Atlas": "base_parcels check_mappable cortex expand_composites expand_to_cortex get_attribute "
    "get_title list_panels project_to_vertices regions subcortex",
    "Cohort": "build_summaries build_summary count_exclusions exclude_scans get_group_labels "
    "is_eligible reader_output",
    "FittedModel": "progression staging_result tau_summaries",
    "FittedSubtypes": "build_summary progression",
    "Model": "adjust_scans attach_atlas get_noise_ratios label_features prepare_scans "
    "replace_fields resolve_tau_cutoffs stage_scans",
    "Scans": "effective_metadata filter_rows has_transform labelled_values merge_measure of "
    "select_rows",
    "Timeline": "estimate_people forecast_visits",
}

log = logging.getLogger(__name__)


def format_constructor(class_name: str) -> str:
    """Return the signature to show. Other classes are results, which users do not construct."""
    if class_name == "Settings":
        return "(**options)"
    if class_name == "EventBasedModel":
        parameters = inspect.signature(fe.EventBasedModel).parameters.values()
        return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    return "()"


def format_directive(path: str, is_class: bool) -> str:
    if not is_class:
        return f".. autofunction:: {path}\n"
    name = path.rpartition(".")[2]
    lines = [f".. autoclass:: {path}{format_constructor(name)}", "   :members:"]
    if name in INTERNAL_MEMBERS:
        lines.append(f"   :exclude-members: {', '.join(INTERNAL_MEMBERS[name].split())}")
    if name == "Model":  # its base class is not exported
        lines.append("   :inherited-members: ModelContent")
    return "\n".join([*lines, ""])


def format_module_reference(match: re.Match[str]) -> str:
    module_name, *subpackages = match[1].split()
    module = import_module(module_name)
    prefixes = tuple(f"{module_name}.{name}" for name in subpackages) or module_name
    members = {name: getattr(module, name) for name in module.__all__}
    names = [
        name
        for name, member in members.items()
        if not inspect.ismodule(member) and member.__module__.startswith(prefixes)
    ]
    summary = ".. autosummary::\n   :nosignatures:\n\n" + "".join(f"   {name}\n" for name in names)
    entries = [format_directive(name, inspect.isclass(members[name])) for name in names]
    return "\n".join(
        ["```{eval-rst}", f".. currentmodule:: {module_name}\n", summary, *entries, "```"]
    )


def format_class_reference(match: re.Match[str]) -> str:
    return f"```{{eval-rst}}\n{format_directive(match[1], is_class=True)}```"


def expand_markers(app: Sphinx, docname: str, source: list[str]) -> None:
    source[0] = re.sub(r"<!-- api: (.+) -->", format_module_reference, source[0])
    source[0] = re.sub(r"<!-- api-class: (.+) -->", format_class_reference, source[0])


def replace_double_hyphens(app: Sphinx, *event: Any) -> None:
    """Turn napoleon's separator into a dash. `event` ends with a docstring's lines."""
    lines = event[-1]
    lines[:] = [line.replace(" -- ", " \N{EN DASH} ") for line in lines]


def check_public_names(app: Sphinx, environment: BuildEnvironment) -> None:
    """Warn of each exported name that no page documents."""
    documented = environment.domains["py"].objects
    for module in (fe, fe.validation, fe.simulate):
        for name in module.__all__:
            path = f"{module.__name__}.{name}"
            if path not in documented and not inspect.ismodule(getattr(module, name)):
                log.warning("%s is on no page: add its subpackage in docs/reference/.", path)


def setup(app: Sphinx) -> None:
    app.connect("source-read", expand_markers)
    app.connect("autodoc-process-docstring", replace_double_hyphens, priority=600)
    app.connect("env-check-consistency", check_public_names)
