import nibabel
import numpy as np
import pandas as pd

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan


def test_lobes_are_weighted_by_scan_volumes_or_atlas_volumes(wide_table, save_table):
    structures = ("cuneus", "lateraloccipital", "lingual", "pericalcarine")
    members = [f"ctx-lh-{structure}" for structure in structures]
    suvr = wide_table[members].astype(float)
    volumes = np.random.default_rng(0).uniform(1000, 9000, (len(wide_table), 68)).round()
    volumes = pd.DataFrame(volumes, columns=wide_table.columns[4:])
    suvr_table = wide_table.rename(columns={name: f"{name}_SUVR" for name in volumes})
    for table, weights in [
        (suvr_table.join(volumes.add_suffix("_VOLUME")), volumes[members]),
        (suvr_table, np.broadcast_to(desikan.load_regions()["volume"][members], suvr.shape)),
    ]:
        lobes = fe.read_scans(save_table(table), fe.Settings(regions="lobes")).values
        assert lobes.shape[1] == 12
        expected = np.average(suvr, axis=1, weights=weights)
        np.testing.assert_allclose(lobes["lobe-lh-occipital"], expected, rtol=1e-5)


def test_braak_composites_are_ordered_mapped_and_staged(adni_export, run_command, tmp_path):
    run = run_command(adni_export.directory, "--regions", "braak")
    ranks = run.read_table("regions").set_index("braak")["rank"]
    assert ranks["I"] < ranks["IV"] < ranks["V"] < ranks["VI"] == 6
    image = nibabel.load(next(run.output_directory.rglob("*hemi-R*desc-rank*.gii")))
    in_braak_vi = np.isin(desikan.load_vertex_ids("R"), [2005, 2021, 2022, 2024])
    assert set(image.agg_data()[in_braak_vi]) == {6}
    options = ["--model", run.output_directory / "model.json", "--no-scan-files"]
    staging_run = run_command(
        adni_export.directory, *options, level="participant", output=tmp_path / "staged"
    )
    stages = staging_run.read_table("participants/stages")["stage"]
    assert stages.tolist() == run.read_table("scans")["stage"].tolist()


def test_braak_composites_require_subcortical_members(wide_table, save_table, run_command):
    run = run_command(save_table(wide_table), "--regions", "braak")
    run.assert_error("Left-Hippocampus", "its members")
