"""Run Leaspy in the peer environment, which executes this file as a script."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

CLIP_MARGIN = 0.01


def is_installed():
    from benchmarks import peer

    command = [peer.PYTHON, "-c", "import leaspy"]
    return peer.PYTHON and not subprocess.run(command, capture_output=True, check=False).returncode


def forecast_with_leaspy(study, train, history, target, regions, n_sources, n_iterations):
    """Train on the truly affected people only, with values scaled to Leaspy's range of 0 to 1."""
    from benchmarks import peer

    train = train & np.isfinite(study.people["time"])
    values = study.values[regions]
    low = values[train].min()
    span = values[train].max() - low
    scaled = ((values - low) / span).clip(CLIP_MARGIN, 1 - CLIP_MARGIN)
    table = study.people[["person", "age"]].set_axis(["ID", "TIME"], axis=1).join(scaled)
    with tempfile.TemporaryDirectory() as directory:
        for name, rows in [("train", train), ("history", history), ("target", target)]:
            table[rows].to_csv(Path(directory, f"{name}.csv"), index=False)
        command = [peer.PYTHON, "-P", __file__, directory, str(n_sources), str(n_iterations)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return pd.read_csv(Path(directory, "predictions.csv")) * span + low


def _run_leaspy(directory, n_sources, n_iterations):
    from leaspy.io.data import Data
    from leaspy.models import LogisticModel

    train, history, target = (
        pd.read_csv(directory / f"{name}.csv") for name in ("train", "history", "target")
    )
    model = LogisticModel(
        name="peer",
        source_dimension=n_sources,
        dimension=train.shape[1] - 2,
        obs_models="gaussian-diagonal",
    )
    model.fit(
        Data.from_dataframe(train), "mcmc_saem", n_iter=n_iterations, seed=0, progress_bar=False
    )
    individual_parameters = model.personalize(
        Data.from_dataframe(history), "scipy_minimize", seed=0, progress_bar=False
    )
    predictions = model.estimate(
        {row.ID: [row.TIME] for row in target.itertuples()}, individual_parameters
    )
    rows = [predictions[person][0] for person in target["ID"]]
    pd.DataFrame(rows, columns=train.columns[2:]).to_csv(directory / "predictions.csv", index=False)


if __name__ == "__main__":
    _run_leaspy(Path(sys.argv[1]), *map(int, sys.argv[2:]))
