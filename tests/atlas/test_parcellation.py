"""A user's parcellation, generated here from nilearn's mesh."""

import re

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_fsaverage
from scipy.spatial import KDTree

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from tests.support import formats
from tests.support.anatomy import create_events
from tests.support.figures import find_colored_pixels

SIDES = {"L": "left", "R": "right"}
N_PARCELS = 100  # per hemisphere
PARCEL_NAMES = {
    hemisphere: [f"Net_{hemisphere}H_{number}" for number in range(1, N_PARCELS + 1)]
    for hemisphere in SIDES
}


def write_annot(path, numbers, names):
    colors = np.c_[np.arange(1, len(names) + 1), np.zeros((len(names), 3), int)]
    nibabel.freesurfer.write_annot(path, numbers, colors, names)
    return path


def build_input_table(cohort, values):
    return cohort.people[["diagnosis", "age", "sex"]].join(values).reset_index(names="id")


def list_output_patterns(run):
    """Return the output paths without their atlas labels and cutoffs."""
    directory = run.output_directory
    paths = (str(path.relative_to(directory)) for path in directory.rglob("*.*"))
    return {re.sub(r"atlas-[A-Za-z]+|top\d+", "", path) for path in paths}


@pytest.fixture(scope="module")
def vertex_numbers():
    """Each vertex's Voronoi parcel, from 1, or 0 on the medial wall; by hemisphere."""
    numbers = {}
    for hemisphere, side in SIDES.items():
        points = load_fsaverage()["sphere"].parts[side].coordinates
        is_cortex = desikan.load_vertex_ids(hemisphere) > 0
        _, nearest_seed = KDTree(points[is_cortex][:N_PARCELS]).query(points)
        numbers[hemisphere] = np.where(is_cortex, nearest_seed + 1, 0)
    return numbers


@pytest.fixture(scope="module")
def annot_paths(vertex_numbers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("atlas")
    return [
        write_annot(
            directory / f"{hemisphere.lower()}h.Patches.annot",
            numbers,
            ["unknown", *PARCEL_NAMES[hemisphere]],
        )
        for hemisphere, numbers in vertex_numbers.items()
    ]


@pytest.fixture(scope="module")
def parcel_regions(vertex_numbers):
    """The Desikan-Killiany region at each parcel's first vertex."""
    regions = {}
    for hemisphere, numbers in vertex_numbers.items():
        labels = desikan.load_region_atlas().get_vertex_labels(hemisphere)
        for number, name in enumerate(PARCEL_NAMES[hemisphere], 1):
            regions[name] = labels[numbers == number][0]
    return pd.Series(regions)


@pytest.fixture(scope="module")
def parcel_values(parcel_regions, small_cohort):
    """The values of `parcel_regions` plus noise, with shuffled columns."""
    values = small_cohort.values[parcel_regions].set_axis(parcel_regions.index, axis=1)
    values += np.random.default_rng(0).normal(0, 0.02, values.shape)
    return values.sample(frac=1, axis=1, random_state=0)


def test_custom_atlas_gives_every_output(
    annot_paths,
    vertex_numbers,
    parcel_regions,
    parcel_values,
    small_cohort,
    save_table,
    run_command,
    select_figures,
    tmp_path,
):
    table_path = save_table(build_input_table(small_cohort, parcel_values))
    default_path = save_table(build_input_table(small_cohort, small_cohort.values), "dk.csv")
    options = ["--figure-formats", "png", "--flat", "--n-jobs", "1"]
    run = run_command(table_path, "--atlas", *annot_paths, *options, quick=False)
    default_run = run_command(default_path, *options, output=tmp_path / "dk", quick=False)
    directory = run.output_directory

    missing = list_output_patterns(default_run) - list_output_patterns(run)
    # These parcels are not paired, and form no conventional composite.
    assert all("laterality" in path or "tau_cutoffs" in path for path in missing), missing
    ranks = run.read_table("regions").set_index("name").query("reached == 1")["rank"]
    assert ranks.corr(parcel_regions.map(small_cohort.onset), method="spearman") > 0.9
    for hemisphere, numbers in vertex_numbers.items():
        image = nibabel.load(next(directory.rglob(f"*hemi-{hemisphere}*desc-rank*.gii")))
        expected = np.r_[0, ranks.reindex(PARCEL_NAMES[hemisphere], fill_value=0)][numbers]
        np.testing.assert_array_equal(image.agg_data(), expected)
    assert "Desikan-Killiany atlas" not in (directory / "logs/CITATION.md").read_text("utf-8")

    # model.json stores the atlas, so redrawing and staging need no annotation files.
    select_figures("cumulative", "ranks")
    fe.redraw(directory, cutoffs=[1], figure_formats="svg", n_jobs=1)
    options = ["--model", directory / "model.json", "--no-scan-files"]
    staging_run = run_command(table_path, *options, level="participant", output=tmp_path / "staged")
    stages = staging_run.read_table("participants/stages")["stage"]
    assert stages.equals(run.read_table("scans")["stage"])


@pytest.mark.parametrize("hemisphere", "LR")
def test_parcel_is_colored_at_its_location(annot_paths, vertex_numbers, hemisphere):
    atlas = fe.read_atlas(*annot_paths)
    side = SIDES[hemisphere]
    points = pd.DataFrame(load_fsaverage()["pial"].parts[side].coordinates, columns=list("xyz"))
    centroids = points.groupby(vertex_numbers[hemisphere]).mean()[1:]
    centroids = centroids.set_axis(PARCEL_NAMES[hemisphere])
    lateral = centroids.loc[centroids["x"].abs() > 45, ["y", "z"]]
    extreme_names = [*lateral.idxmin(), *lateral.idxmax()]
    drawn_centroids = []
    for name in extreme_names:
        figure = fe.plot_cumulative(create_events(name, atlas.cortex.index), [1], atlas=atlas)
        colored = find_colored_pixels(figure)
        assert {title.split()[0].lower() for title in colored} == {side}
        centroid = colored[f"{side.title()} lateral"].mean(axis=0)
        drawn_centroids.append(centroid * [-1 if hemisphere == "L" else 1, 1])
    drawn = pd.DataFrame(drawn_centroids, extreme_names, ["y", "z"])
    assert (drawn.corrwith(lateral.loc[extreme_names]) > 0.95).all()


def test_fsaverage_gifti_and_fsaverage5_annot_give_same_parcels(
    annot_paths, vertex_numbers, tmp_path
):
    gifti_paths = []
    for hemisphere, numbers in vertex_numbers.items():
        keys = np.resize(7 * numbers, 163_842).astype("i4")
        image = nibabel.GiftiImage(darrays=[nibabel.gifti.GiftiDataArray(keys)])
        for number, name in enumerate(["???", *PARCEL_NAMES[hemisphere]]):
            label = nibabel.gifti.GiftiLabel(7 * number)
            label.label = name
            image.labeltable.labels.append(label)
        gifti_paths.append(tmp_path / f"hemi-{hemisphere}_atlas-Patches_dseg.label.gii")
        nibabel.save(image, gifti_paths[-1])
    for atlas in (fe.read_atlas(*gifti_paths), fe.read_atlas(*annot_paths)):
        assert atlas.name == "Patches"
        for hemisphere, numbers in vertex_numbers.items():
            expected = np.array(["", *PARCEL_NAMES[hemisphere]])[numbers]
            assert atlas.get_vertex_labels(hemisphere).tolist() == expected.tolist()


def test_labels_shared_by_hemispheres_match_freesurfer_column_names(
    vertex_numbers, parcel_values, small_cohort, save_table, run_command, tmp_path
):
    labels = [f"G&S_part{number}" for number in range(1, N_PARCELS + 1)]
    paths = []
    column_names = {}
    for hemisphere, numbers in vertex_numbers.items():
        prefix = f"{hemisphere.lower()}h"
        path = tmp_path / f"{prefix}.a2009s.annot"
        paths.append(write_annot(path, numbers, ["Medial_wall", *labels]))
        for name, label in zip(PARCEL_NAMES[hemisphere], labels, strict=True):
            column_names[name] = f"{prefix}_{label}_suvr"
    table = build_input_table(small_cohort, parcel_values.rename(columns=column_names))
    run = run_command(save_table(table), "--atlas", *paths, "--bilateral")
    assert set(run.read_table("regions")["name"]) == {f"ctx-{label}" for label in labels}


def test_invalid_annotation_files_are_rejected(
    annot_paths, vertex_numbers, wide_table, save_table, run_command, tmp_path
):
    table_path = save_table(wide_table)
    right_path = annot_paths[1]
    names = ["unknown", *(f"part{number}" for number in range(N_PARCELS))]
    shuffled = np.random.default_rng(0).permutation(vertex_numbers["L"])
    (tmp_path / "text.annot").write_text("no atlas")
    for left_path, message in [
        (right_path, "right hemisphere"),
        (write_annot(tmp_path / "unnamed.annot", vertex_numbers["R"], names), "right hemisphere"),
        (write_annot(tmp_path / "other.annot", shuffled, names), "scattered"),
        (write_annot(tmp_path / "lr.annot", np.resize(shuffled, 32_492), names), "32,492"),
        (tmp_path / "text.annot", "Cannot read"),
    ]:
        run = run_command(table_path, "--atlas", left_path, right_path)
        run.assert_error(left_path.name, message)
    run_command(table_path, "--atlas", *annot_paths).assert_error("table.csv")


@pytest.mark.parametrize(
    "wall_label",
    ["unknown_part1", "corpuscallosum_part2", "ctx-lh-unknown", "Medial_wall_3", "???"],
)
def test_medial_wall_label_with_affixes_is_not_a_parcel(vertex_numbers, tmp_path, wall_label):
    names = ["None_1", "2", *(f"cuneus_part{number}" for number in range(3, N_PARCELS + 1))]
    paths = [
        write_annot(tmp_path / f"{hemisphere.lower()}h.parts.annot", numbers, [wall_label, *names])
        for hemisphere, numbers in vertex_numbers.items()
    ]
    assert fe.read_atlas(*paths).cortex["label"].tolist() == 2 * names


def test_freesurfer_stats_of_custom_atlas_are_read(annot_paths, tmp_path):
    names = [f"ctx-{side.lower()}h-{name}" for side in SIDES for name in PARCEL_NAMES[side]]
    thickness = pd.Series(np.linspace(2, 3, len(names)).round(3), names)
    formats.write_freesurfer_subject(tmp_path / "bert", thickness, "Patches")
    formats.write_freesurfer_subject(tmp_path / "bert", thickness + 1, "aparc")
    settings = fe.Settings(measure="thickness", atlas=tuple(map(str, annot_paths)))
    values = fe.read_scans(tmp_path, settings, for_fit=False).values
    expected = {name.split("-")[2]: value for name, value in thickness.items()}
    assert values.iloc[0].to_dict() == expected
