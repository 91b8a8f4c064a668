"""Render the HTML templates, with the style sheet and the script inlined."""

from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.data.titles import format_feature_title, format_in_sentence
from fastebm_neuro.reporting.tables import (
    format_minus_signs,
    format_probability,
    format_signed,
    format_table,
    format_value,
)


def render_template(name: str, atlas: Atlas, **context: Any) -> str:
    """Render templates/`name`. `atlas` gives the features' display names."""
    script = _read_asset("script.js")
    script_hash = b64encode(sha256(script.encode()).digest()).decode()  # for the page's CSP
    template = _create_environment().get_template(name)
    return template.render(
        context,
        style=_read_asset("style.css"),
        script=script,
        script_hash=script_hash,
        get_title=cache(partial(format_feature_title, atlas)),
    )


@cache
def _read_asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text("utf-8")


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = [
        format_in_sentence,
        format_minus_signs,
        format_probability,
        format_signed,
        format_table,
        format_value,
    ]
    environment.filters |= {function.__name__: function for function in filters}
    return environment
