"""Build the docstring of `Settings` from the options' help texts, so that the two agree."""

import inspect
import textwrap
from dataclasses import fields
from typing import Any


def build_docstring(defaults: Any) -> str:
    """Return the docstring of the dataclass instance `defaults`, with a Parameters section."""
    lines = [f"{inspect.getdoc(defaults)}\n", "Parameters", "----------"]
    for option in fields(defaults):
        spec = option.metadata["spec"]
        annotation = inspect.formatannotation(option.type)
        lines.append(f"{option.name} : {annotation}, default={getattr(defaults, option.name)!r}")
        description = f"{spec.help[0].upper()}{spec.help[1:]}."
        if spec.choices:
            description += f" Choices: {', '.join(spec.choices)}."
        lines.append(textwrap.indent(textwrap.fill(description, 88), "    "))
    return "\n".join(lines)
