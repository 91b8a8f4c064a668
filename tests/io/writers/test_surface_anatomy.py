"""The vertices that surface files label, against the reference anatomy and nilearn's mesh."""

import nibabel
import numpy as np
import pytest
from nilearn.datasets import load_fsaverage

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import HEMISPHERES
from fastebm_neuro.io.writers.surfaces import write_surfaces
from tests.support.anatomy import CORTICAL_CENTROIDS, CORTICAL_REGIONS, create_events


@pytest.fixture(scope="module")
def pial_coordinates():
    meshes = load_fsaverage("fsaverage5")["pial"].parts
    return {"L": meshes["left"].coordinates, "R": meshes["right"].coordinates}


def load_gifti(directory, hemisphere, description):
    pattern = f"tpl-fsaverage/anat/*hemi-{hemisphere}*desc-{description}_*.gii"
    return nibabel.load(next(directory.glob(pattern)))


@pytest.mark.parametrize("region", CORTICAL_REGIONS)
def test_gifti_labels_only_the_first_region(region, pial_coordinates, tmp_path):
    write_surfaces(tmp_path, create_events(region), desikan.load_region_atlas(), [1])
    structure = region.split("-")[2]
    hemisphere, other_hemisphere = "LR" if "-lh-" in region else "RL"
    image = load_gifti(tmp_path, hemisphere, "top01")
    assert not load_gifti(tmp_path, other_hemisphere, "top01").agg_data().any()
    expected_structure = "CortexLeft" if hemisphere == "L" else "CortexRight"
    assert image.meta["AnatomicalStructurePrimary"] == expected_structure
    assert image.labeltable.get_labels_as_dict() == {0: "none", 1: region}
    centroid = pial_coordinates[hemisphere][image.agg_data() == 1].mean(axis=0)
    centroid[0] *= -1 if hemisphere == "L" else 1
    distances = {
        name: np.linalg.norm(centroid - reference[:3])
        for name, reference in CORTICAL_CENTROIDS.items()
    }
    assert min(distances, key=distances.get) == structure
    assert distances[structure] < 9


@pytest.mark.parametrize("as_published", [False, True])
def test_gifti_cutoff_uses_median_rank_only_as_published(tau_cohort, as_published, tmp_path):
    events = fe.fit(tau_cohort.values, tau_cohort.is_control, as_published=as_published).events
    cutoff = int(events.query("rank - rank_median >= 1")["rank"].min() - 1)
    assert (events["rank"] <= cutoff).sum() != (events["rank_median"] <= cutoff).sum()
    write_surfaces(tmp_path, events, desikan.load_region_atlas(), [cutoff])
    cutoff_ranks = events["rank_median" if as_published else "rank"]
    for hemisphere, regions in desikan.load_cortex().groupby("hemisphere"):
        ids = desikan.load_vertex_ids(hemisphere)
        all_ranks = load_gifti(tmp_path, hemisphere, "rank").agg_data()
        top_ranks = load_gifti(tmp_path, hemisphere, f"top{cutoff:02d}").agg_data()
        assert not all_ranks[ids == 0].any()
        for name, region_id in regions["id"].items():
            rank = events["rank"].get(name, 0)
            is_included = cutoff_ranks.get(name, 0) <= cutoff
            assert set(all_ranks[ids == region_id]) == {rank}
            assert set(top_ranks[ids == region_id]) == {rank if is_included else 0}


def test_annot_and_surface_image_give_each_region_its_rank(tau_model, tmp_path):
    events = tau_model.events.assign(rank=tau_model.events["rank"].clip(5))  # creates ties
    fe.write_annot(events, tmp_path)
    image = fe.to_surface_image(events["rank"])
    for region in desikan.load_cortex().itertuples():
        rank = events["rank"].get(region.Index)
        path = tmp_path / f"{region.hemisphere.lower()}h.rank.annot"
        labels, _, names = nibabel.freesurfer.read_annot(path)
        in_region = desikan.load_vertex_ids(region.hemisphere) == region.id
        expected_name = f"{rank:02d}_{region.structure}" if rank else "unknown"
        assert {names[label].decode() for label in labels[in_region]} == {expected_name}
        values = image.data.parts[HEMISPHERES[region.hemisphere]][in_region]
        np.testing.assert_array_equal(values, rank or np.nan)
