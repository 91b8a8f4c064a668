import io
import re
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image

import fastebm_neuro as fe
from fastebm_neuro import cli
from fastebm_neuro.utils.parallel import map_parallel
from tests.support.command import read_file_tree


@pytest.fixture
def reduce_figure_cost(limit_trajectory_panels):
    """Override the shared fixture, to keep the default resolution and number of GIF frames."""


def test_command_writes_every_figure_and_restyles(wide_table, save_table, run_command):
    directory = run_command(save_table(wide_table), "--n-jobs", "1", quick=False).output_directory
    figures = directory / "figures"
    figure_count = 9 + (directory / "tables/patterns.tsv").exists()
    assert len(list(figures.glob("*.png"))) == figure_count
    assert len(list(figures.glob("*.pdf"))) == figure_count
    assert max(path.stat().st_size for path in figures.iterdir()) < 3e6
    assert b"/FontFile2" in (figures / "ranks.pdf").read_bytes()  # TrueType, not outlines
    assert (figures / "cumulative.pdf").read_bytes().count(b"/FontFile2") == 1  # despite its ≤
    assert (directory / "report.html").stat().st_size < 4e6
    with Image.open(figures / "ranks.png") as png:
        assert round(png.info["dpi"][0]) == 300
        pixels = np.asarray(png.reduce(2), float)
    report = (directory / "report.html").read_text("utf-8")
    (preview,) = re.findall(r'base64,([^"]+)" alt="Event ranks with', report)
    with Image.open(io.BytesIO(b64decode(preview))) as jpeg:
        assert np.abs(np.asarray(jpeg) - pixels).mean() < 2  # of 255
    with Image.open(figures / "spread.gif") as gif:
        assert gif.n_frames == 33

    original_tables = read_file_tree(directory / "tables")
    options = ["--cutoffs", "3", "--figure-formats", "svg", "--width", "single", "--n-jobs", "1"]
    assert cli.main_figures([str(directory), *options]) == 0
    assert read_file_tree(directory / "tables") == original_tables
    assert not list(figures.glob("*.png"))
    assert "Rank ≤ 3</text>" in (figures / "cumulative.svg").read_text("utf-8")
    descriptions = {path.name.split("desc-")[1].split("_")[0] for path in directory.rglob("*.gii")}
    assert descriptions == {"rank", "top03"}
    assert fe.load_settings(directory / "logs/settings.toml").cutoffs == (3,)
    assert cli.main_figures([str(directory), "--colormap", "plasm"]) == 64
    assert cli.main_figures([str(directory / "tables")]) == 66


def test_workers_resolve_relative_output_directory_after_chdir(
    wide_table, save_table, run_command, select_figures, tmp_path, monkeypatch
):
    select_figures("cumulative", "flow")
    directory = run_command(save_table(wide_table), output=tmp_path / "runs/first").output_directory
    map_parallel(abs, [1, 2], "Starting workers", 2, use_processes=True)
    monkeypatch.chdir(directory.parent)
    fe.redraw("first", n_jobs=2, figure_formats=("png",))
    assert (directory / "figures/cumulative.png").exists()
