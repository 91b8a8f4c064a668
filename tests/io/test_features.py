import nibabel
import numpy as np
import pandas as pd

import fastebm_neuro as fe


def test_hemispheres_are_averaged_by_volume():
    values = pd.DataFrame({"ctx-lh-insula": [1, 1, np.nan], "MMSE": 30, "ctx-rh-insula": [2, 2, 2]})
    volumes = pd.DataFrame({"ctx-lh-insula": [300, np.nan, 1], "ctx-rh-insula": 100})
    averages = fe.average_hemispheres(values, volumes).to_dict("list")
    assert averages == {"ctx-insula": [1.25, 1.5, 2], "MMSE": [30] * 3}


def test_subcortical_bilateral_and_marker_features_combine(
    wide_table, save_table, run_command, tmp_path
):
    amygdala_columns = {
        "LEFT_AMYGDALA_SUVR": "ctx-lh-entorhinal",
        "RIGHT_AMYGDALA_SUVR": "ctx-rh-entorhinal",
    }
    table = wide_table.assign(
        **{new: wide_table[old] for new, old in amygdala_columns.items()},
        MMSE=wide_table["ctx-lh-cuneus"],
    )
    sizes = {f"{name} volume": 3000 if "-lh-" in name else 1000 for name in wide_table.columns[4:]}
    sizes |= {"LEFT_AMYGDALA_VOLUME": 1, "RIGHT_AMYGDALA_VOLUME": 1}
    table = save_table(table.join(pd.DataFrame(sizes, table.index)))
    settings = fe.Settings(regions="dk64", subcortical="amygdala", markers="MMSE", bilateral=True)
    run = fe.run_group(table, tmp_path / "api", settings)
    left, right = (wide_table[f"ctx-{side}-insula"].astype(float) for side in ("lh", "rh"))
    np.testing.assert_allclose(run.cohort.values["ctx-insula"], 0.75 * left + 0.25 * right)
    assert len(run.model.events) == 34 and {"Amygdala", "MMSE"} < set(run.model.order)
    cortical = set(run.model.events["rank"].drop(["Amygdala", "MMSE"])) | {0}
    for path in (tmp_path / "api").rglob("*desc-rank*.gii"):
        assert set(nibabel.load(path).agg_data()) == cortical
    staged = run_command(table, "--model", tmp_path / "api/model.json", level="participant")
    np.testing.assert_array_equal(
        staged.read_table("participants/stages")["stage"], run.stages["stage"]
    )
