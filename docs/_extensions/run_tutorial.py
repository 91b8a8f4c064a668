"""Run a tutorial's code blocks in the working directory, and write the page with their results.

Usage: python run_tutorial.py PAGE RESULT_PAGE

A `python` block shows what it prints and the figure on its last line. An `sh` block holds this
project's commands. `<!-- output: PATH CAPTION -->` shows a PNG or links a file that they wrote.
"""

import ast
import io
import os
import re
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

STEP_PATTERN = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```$"
    r"|^<!-- output: (?P<path>\S+) (?P<caption>.*?) -->$",
    re.DOTALL | re.MULTILINE,
)
# A command lists each input column that it reads. In full, that would hide its results.
COLUMN_LIST_PATTERN = re.compile(r"((?:^  \w+: .*\n){4})(?:^  \w+: .*\n){2,}", re.MULTILINE)
FIGURE_DPI = 150


def run_commands(code: str) -> None:
    """Call each line's console script in this process, which saves its start-up time."""
    for line in code.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        exit_code = entry_points(group="console_scripts")[program].load()(arguments)
        if exit_code:
            raise RuntimeError(f"`{line}` exited with code {exit_code}.")


def run_python(code: str, namespace: dict[str, Any]) -> Any:
    """Execute `code`, and return the value of its last statement if that is an expression."""
    module = ast.parse(code)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "<tutorial>", "exec"), namespace)
    return eval(ast.unparse(last), namespace) if last else None


def format_file_link(path: Path, caption: str, page: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"The tutorial did not write {path}.")
    target = Path(os.path.relpath(path, page.parent)).as_posix()
    if path.suffix == ".png":
        return f"![{caption}]({target})"
    return f"{{download}}`{caption} <{target}>`"


def run_step(step: re.Match[str], namespace: dict[str, Any], page: Path) -> str:
    """Run one match of `STEP_PATTERN`, and return the Markdown that replaces it."""
    if step["path"]:
        return format_file_link(Path(step["path"]), step["caption"], page)
    output = io.StringIO()
    result = None
    try:
        with redirect_stdout(output), redirect_stderr(output):
            if step["language"] == "sh":
                run_commands(step["code"])
            else:
                result = run_python(step["code"], namespace)
    except Exception as error:
        error.add_note(f"In the block:\n{step[0]}\nIts output:\n{output.getvalue()}")
        raise
    parts = [step[0]]
    text = output.getvalue().replace(f"{Path.cwd()}{os.sep}", "").strip("\n")
    text = COLUMN_LIST_PATTERN.sub(r"\1  [...]\n", text)
    if text:
        parts.append(f"````{{code-block}} text\n:class: tutorial-output\n\n{text}\n````")
    if isinstance(result, Figure):
        path = Path(f"{page.stem}_{step.start()}.png")
        result.savefig(path, dpi=FIGURE_DPI)
        parts.append(format_file_link(path, "The figure that this code draws", page))
    return "\n\n".join(parts)


def run_page(page: Path) -> str:
    namespace: dict[str, Any] = {}
    return STEP_PATTERN.sub(lambda step: run_step(step, namespace, page), page.read_text("utf-8"))


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(run_page(Path(sys.argv[1])), "utf-8")
