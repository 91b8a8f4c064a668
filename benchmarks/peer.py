"""Run pyebm in a separate Python environment, so that it is not a dependency."""

import json
import os
import subprocess
from typing import NamedTuple

import numpy as np
import pandas as pd

PYTHON = None  # the peer environment's interpreter, set by --peer
RESULTS_PATH = None  # a file of datasets with a peer's results, set by --peer-results
SCRIPT = """
import contextlib, json, sys, time, pandas
from pyebm import debm, ebm
table = pandas.read_csv(sys.stdin)
start = time.process_time()
with contextlib.redirect_stdout(sys.stderr):
    result = globals()[sys.argv[1]].fit(table, Factors=[], Labels=["CN", "MCI", "AD"])[0]
print(json.dumps([[int(i) for i in result.MeanCentralOrdering], time.process_time() - start]))
"""


class PeerResult(NamedTuple):
    ranks: pd.Series
    seconds: float  # CPU time


def fit_pyebm(model, zscores, diagnosis):
    """Fit pyebm's "debm" or "ebm". Return None if there is no peer environment or it fails."""
    if not PYTHON:
        return None
    people = pd.DataFrame({"PTID": zscores.index, "Diagnosis": diagnosis.replace("Dementia", "AD")})
    csv_text = people.join(zscores).to_csv(index=False)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(
        [PYTHON, "-c", SCRIPT, model],
        input=csv_text,
        text=True,
        capture_output=True,
        env=environment,
    )
    if process.returncode:
        return None
    order, seconds = json.loads(process.stdout)
    return PeerResult(pd.Series(np.argsort(order), zscores.columns), seconds)
