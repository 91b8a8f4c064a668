"""A simulated vertex-wise cohort, in which tau spreads outward from entorhinal cortex."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import HEMISPHERES, N_VERTICES
from fastebm_neuro.simulate.cohort import Simulated
from fastebm_neuro.simulate.tau import tau_cohort
from fastebm_neuro.simulate.tau_model import FIRST_EVENT_TIME, LAST_EVENT_TIME


def vertex_cohort(groups: tuple[int, int, int] = (652, 389, 124), *, seed: int = 0) -> Simulated:
    """Simulate SUVR at each fsaverage5 vertex, with onset by distance from entorhinal cortex.

    Parameters
    ----------
    groups
        The numbers of CN, MCI and dementia participants.
    seed
        The random seed.

    Returns
    -------
    Simulated
        The values, the people and the true onsets.
    """
    rng = np.random.default_rng([seed, 4])
    people = tau_cohort(groups, seed=seed).people
    distances = _compute_entorhinal_distances()
    onset = FIRST_EVENT_TIME + (LAST_EVENT_TIME - FIRST_EVENT_TIME) * distances / distances.max()
    heights = rng.uniform(0.4, 1, len(onset))
    values = np.empty((len(people), len(onset)), np.float32)
    for row, time in enumerate(people["time"]):
        increase = expit((time - onset) / 0.05) * heights * rng.lognormal(0, 0.3)
        values[row] = (rng.normal(1.1, 0.1, len(onset)) + increase) * rng.lognormal(0, 0.055)
    names = desikan.load_vertex_atlas().parcels.index
    return Simulated(
        pd.DataFrame(values, columns=names, copy=False), people, pd.Series(onset, names)
    )


def _compute_entorhinal_distances() -> np.ndarray:
    """Return each atlas vertex's Euclidean distance in mm from its entorhinal centroid."""
    from nilearn.datasets import load_fsaverage

    meshes = load_fsaverage("fsaverage5")["pial"].parts
    distances = []
    for hemisphere, vertices in desikan.load_vertex_atlas().parcels.groupby("hemisphere"):
        coordinates = meshes[HEMISPHERES[hemisphere]].coordinates[vertices["vertex"]]
        centroid = coordinates[vertices["region"].str.endswith("entorhinal").to_numpy()].mean(0)
        distances.append(np.linalg.norm(coordinates - centroid, axis=1))
    return np.concatenate(distances)


def write_surface_files(output_directory: str | Path, cohort: Simulated) -> None:
    """Write a BIDS derivative with one GIFTI file per person and hemisphere.

    Parameters
    ----------
    output_directory
        The directory to write to. It is created if needed.
    cohort
        The result of `vertex_cohort`.
    """
    from nibabel.gifti import GiftiDataArray, GiftiImage

    ids = pd.Index([f"sub-{row:04d}" for row in range(len(cohort.people))], name="participant_id")
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    participants = cohort.people[["diagnosis", "age", "sex"]].set_axis(ids)
    participants.round(1).to_csv(Path(output_directory, "participants.tsv"), sep="\t")
    for hemisphere, vertices in desikan.load_vertex_atlas().parcels.groupby("hemisphere"):
        values = np.zeros((len(ids), N_VERTICES), np.float32)
        values[:, vertices["vertex"]] = cohort.values[vertices.index]
        for participant_id, row in zip(ids, values, strict=True):
            file_name = f"{participant_id}_hemi-{hemisphere}_space-fsaverage5_pet.func.gii"
            path = Path(output_directory, participant_id, "pet", file_name)
            path.parent.mkdir(parents=True, exist_ok=True)
            GiftiImage(darrays=[GiftiDataArray(row)]).to_filename(path)
