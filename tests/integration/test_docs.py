"""The manual's examples run. `make docs` runs the tutorials and checks the links."""

import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import fastebm_neuro as fe
from fastebm_neuro import cli
from tests.support import formats

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "bids_app/README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"fastebm-neuro": cli.main, "fastebm-neuro-figures": cli.main_figures}
QUICK_OPTIONS = ["--no-figures", "--bootstraps", "3", "--draws", "10", "--resamples", "25"]
QUICK_FIGURE_OPTIONS = ["--figure-formats", "png", "--n-jobs", "1"]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def find_commands(page):
    lines = (
        shlex.split(line, True)
        for block in find_code_blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    )
    return [words for words in lines if words and words[0] in PROGRAMS]


def parametrize_pages(predicate):
    """Parametrize a test over the pages for which `predicate` is true."""
    return pytest.mark.parametrize(
        "page", list(filter(predicate, PAGES)), ids=lambda page: page.stem
    )


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory):
    """Invented data under the names that the examples use."""
    directory = tmp_path_factory.mktemp("examples")
    fe.simulate.write_adni_export(directory / "downloads", (80, 60, 40))
    # Follow-up would add a timeline and a prognosis to every command. The tutorials cover those.
    for path in (directory / "downloads").iterdir():
        path.write_text(re.sub(r".*,m24,.*\n", "", path.read_text()))
    fe.simulate.write_adni_export(directory / "other", (10, 5, 5), seed=1)
    formats.write_petprep(directory / "bids", fe.simulate.tau_cohort((30, 15, 15), regions="dk68"))
    fe.simulate.write_surface_files(directory / "surfaces", fe.simulate.vertex_cohort((20, 10, 10)))
    fe.simulate.draw_connectome().to_csv(directory / "connectome.csv")
    fe.run_group(directory / "downloads", directory / "out", fe.Settings(no_figures=True))
    return directory


@pytest.fixture
def working_directory(
    example_inputs, tmp_path, monkeypatch, share_progression_fits, reduce_figure_cost
):
    monkeypatch.chdir(shutil.copytree(example_inputs, tmp_path / "examples"))


@parametrize_pages(lambda page: find_code_blocks(page, "python"))
def test_python_examples_recover_the_invented_order(page, working_directory):
    """Each example ends with a model, which must put a temporal region before a motor one."""
    for block in find_code_blocks(page, "python"):
        namespace = {}
        exec(block, namespace)
        (model,) = [value for value in namespace.values() if isinstance(value, fe.Model)]
        events = model.subtypes.get(1, model.events)
        regions = model.atlas.get_attribute(events.index, "region").astype(object)
        regions = regions.fillna(events.index.to_series())
        early_ranks = events["rank"][regions.str.endswith("-fusiform")]
        late_ranks = events["rank"][regions.str.endswith("-precentral")]
        assert early_ranks.median() < late_ranks.median()


@parametrize_pages(find_commands)
def test_command_examples_succeed(page, working_directory):
    for program, *arguments in find_commands(page):
        options = QUICK_OPTIONS if program == "fastebm-neuro" else QUICK_FIGURE_OPTIONS
        if "--validate" in arguments:  # it refits many times, so use the fastest method
            options = [*options, "--method", "fastebm", "--bootstraps", "4"]
        assert PROGRAMS[program]([*arguments, *options]) == 0, arguments


@parametrize_pages(lambda page: find_code_blocks(page, "toml"))
def test_settings_examples_load(page, tmp_path):
    for block in find_code_blocks(page, "toml"):
        (tmp_path / "run.toml").write_text(block)
        assert fe.load_settings(tmp_path / "run.toml") != fe.Settings()


def run_tutorial(text, directory, monkeypatch):
    monkeypatch.chdir(directory)
    (directory / "page.md").write_text(text)
    runner = runpy.run_path(ROOT / "docs/_extensions/run_tutorial.py")
    return runner["run_page"](directory / "page.md")


def test_tutorial_page_gains_printed_output_and_figure(tmp_path, monkeypatch):
    blocks = ["from matplotlib.figure import Figure\nx = 6", "print(x * 7)\nFigure((1, 1))"]
    text = "".join(f"```python\n{block}\n```\n" for block in blocks)
    result = run_tutorial(text, tmp_path, monkeypatch)
    (image_path,) = tmp_path.glob("*.png")
    assert result.index("print(x * 7)") < result.index("\n42\n") < result.index(image_path.name)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\n1 / 0\n```", ZeroDivisionError),
        ("```sh\nfastebm-neuro missing out group\n```", RuntimeError),
        ("<!-- output: missing.png A caption -->", FileNotFoundError),
    ],
)
def test_failed_tutorial_step_raises(text, error, tmp_path, monkeypatch):
    with pytest.raises(error):
        run_tutorial(text, tmp_path, monkeypatch)


MODULES = (fe, fe.validation, fe.simulate)
PUBLIC_OBJECTS = [getattr(module, name) for module in MODULES for name in module.__all__]
PUBLIC_OBJECTS += [fe.Model.stage, fe.Model.stage_probabilities, fe.Model.save]
PUBLIC_FUNCTIONS = list(filter(inspect.isfunction, PUBLIC_OBJECTS))


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS, ids=lambda function: function.__name__)
def test_public_functions_describe_their_parameters_and_result(function):
    signature = inspect.signature(function)
    text = inspect.getdoc(function)
    section = text.split("Parameters\n----------\n")[1].split("\n\n")[0]
    documented_names = re.findall(r"\w+", " ".join(re.findall(r"^\S.*", section, re.MULTILINE)))
    assert set(documented_names) == set(signature.parameters) - {"self"}
    assert ("Returns\n-------\n" in text) == (signature.return_annotation is not None)
