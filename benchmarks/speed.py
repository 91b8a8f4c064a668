"""Wall time and peak memory, through the command and the API."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from uuid import uuid4

import numpy as np
import pandas as pd

import fastebm_neuro as fe
from benchmarks.pooling import TRACER_FRACTIONS
from tests.support import formats

GROUP_SIZES = {"1,165": (652, 389, 124), "5,000": (2800, 1670, 530), "50,000": (28000, 16700, 5300)}
LONGITUDINAL_STUDIES = {
    "followed": ("1,165 people", GROUP_SIZES["1,165"]),
    "many": ("50,000 scans", (13900, 8300, 2600)),
}
SHORT_RUN_SECONDS = 10
# The API's time excludes startup, simulation and loading compiled code. Its memory includes them.
API_SCRIPT = """
import json, time, fastebm_neuro as fe
cohort = fe.simulate.{cohort}
people = cohort.people
data = cohort.values, cohort.is_control, cohort.covariates
small = fe.simulate.tau_cohort((60, 40, 30))
warm_up_data = small.values, small.is_control, small.covariates
model = fe.fit(*warm_up_data, method="{method}", draws=8, resamples=1)
model.scans
{setup}
start = time.perf_counter()
{call}
print(json.dumps(time.perf_counter() - start))
"""
NILEARN_SCRIPT = """
import matplotlib.pyplot as plt
from nilearn import datasets, plotting
from fastebm_neuro.atlas import atlas, desikan
mesh = datasets.load_fsaverage("fsaverage5")["inflated"].parts
figure, rows = plt.subplots(6, 4, subplot_kw={"projection": "3d"}, figsize=(7.1, 7.6))
panels = desikan.load_region_atlas().list_panels(["lateral", "medial"], [])
for row in rows:
    for axes, (letter, view) in zip(row, panels):
        side = atlas.HEMISPHERES[letter]
        labels = desikan.load_vertex_ids(letter) % 100
        plotting.plot_surf_roi(mesh[side], labels, hemi=side, view=view, axes=axes, colorbar=False)
figure.savefig("nilearn.png", dpi=300)
"""


def measure_process(arguments, directory, **environment):
    """Return the wall time in seconds, the largest process's peak memory in GB, and stdout."""
    start = perf_counter()
    child = subprocess.Popen(
        list(map(str, arguments)),
        stdout=subprocess.PIPE,
        cwd=directory,
        env=os.environ | environment,
    )
    stdout = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return perf_counter() - start, usage.ru_maxrss / 1e6, stdout


def measure_median_run(program, arguments, directory):
    """Like `measure_process`, but take the median of three runs if they are short, and so noisy."""

    def run_once():
        return measure_process([program, *arguments.format(new=uuid4().hex).split()], directory)

    runs = [run_once()]
    if runs[0][0] < SHORT_RUN_SECONDS:
        runs += [run_once(), run_once()]
    return sorted(runs)[len(runs) // 2]


def iter_cases(seed):
    """Yield each case's title, command arguments, and a script that does the same by the API."""
    tau_cohorts = {
        size: f"tau_cohort({groups}, seed={seed})" for size, groups in GROUP_SIZES.items()
    }
    fit_call = "fe.fit(*data, method='{}').scans"
    small_command = "adni out group --no-figures"
    large_command = "large.csv out group --no-figures"
    staging_arguments = "out participant --model kept/model.json --no-scan-files"
    stage_call = "model.stage(cohort.values, cohort.covariates)"
    fit_setup = "model = fe.fit(*data); model.scans"

    def build_api_script(size, call, method="fastebm", setup=""):
        return API_SCRIPT.format(
            cohort=tau_cohorts.get(size, size), method=method, setup=setup, call=call
        )

    yield (
        "Tables and report, no figures",
        small_command,
        build_api_script("1,165", fit_call.format("fastebm")),
    )
    yield "With every figure", "adni kept group", build_api_script("1,165", "fe.redraw('kept')")
    single_visit_call = "fe.run_group('single.csv', 'out')"
    yield (
        "With every figure, no repeat scans",
        "single.csv out group",
        build_api_script("1,165", single_visit_call),
    )
    pooled_call = "fe.validation.group_order(fe.fit(*data, tracer=people.tracer), people.sex)"
    pooled_cohort = f"follow_up_cohort(tracers={TRACER_FRACTIONS}, staying=0, seed={seed})"
    command = "three.csv out group --tracer all --groups sex"
    yield (
        "The same with three tracers and a group test",
        command,
        build_api_script(pooled_cohort, pooled_call),
    )
    for method in ("refined", "gmm", "kde", "mallows"):
        yield (
            method,
            f"{small_command} --method {method}",
            build_api_script("1,165", fit_call.format(method), method),
        )
    subtyped_cohort = f"tau_cohort(subtypes=4, seed={seed})"
    for method, warm_up_method in [("fastebm", "fastebm"), ("dirichlet", "mallows")]:
        command = f"four.csv out group --no-figures --subtypes auto --method {method}"
        yield (
            f"Subtypes by {method}",
            command,
            build_api_script(
                subtyped_cohort, f"fe.fit_subtypes(*data, method='{method}')", warm_up_method
            ),
        )
    bootstrap_script = build_api_script("1,165", "fe.validation.bootstrap(model)", setup=fit_setup)
    yield "--validate (API: the bootstrap)", f"{small_command} --validate", bootstrap_script
    medium_command = "usual.csv out group --no-figures"
    yield (
        "5,000 scans, exact",
        medium_command,
        build_api_script("5,000", fit_call.format("fastebm")),
    )
    yield "50,000 scans", large_command, build_api_script("50,000", fit_call.format("fastebm"))
    yield (
        "50,000 scans, refined",
        f"{large_command} --method refined",
        build_api_script("50,000", fit_call.format("refined")),
    )
    timeline_call = "fe.fit_timeline(*data, person=people.person, time=people.age).people"
    for name, (size, groups) in LONGITUDINAL_STUDIES.items():
        script = build_api_script(f"follow_up_cohort({groups}, seed={seed})", timeline_call)
        yield f"Timeline, {size}", f"{name}.csv out group --no-figures", script
    yield (
        "Staging 1,642 scans",
        f"adni {staging_arguments}",
        build_api_script("1,165", stage_call),
    )
    yield (
        "Staging 50,000 scans",
        f"large.csv {staging_arguments}",
        build_api_script("50,000", stage_call),
    )
    participant_script = build_api_script("1,165", "fe.run_participants('usual.csv', 'scans2')")
    yield "Writing 5,000 scans' files", "usual.csv {new} participant", participant_script
    yield "Writing them again, unchanged", "usual.csv scans2 participant", participant_script
    changed_script = build_api_script(
        "1,165", "fe.run_participants('usual.csv', 'scans2', fe.Settings(tracer='FTP'))"
    )
    yield (
        "Replacing them with changed ones",
        "usual.csv scans2 participant --tracer T{new}",
        changed_script,
    )
    participant_script = build_api_script("1,165", "fe.run_participants('large.csv', 'scans3')")
    yield "Writing 50,000 scans' files", "large.csv {new} participant", participant_script
    yield (
        "Reading 2,000 PETPrep subjects",
        "bids out group --dry-run",
        build_api_script("1,165", "fe.read_scans('bids')"),
    )
    merge_call = "fe.fit(*data, merge_correlated=True)"
    options = "--markers marker* --covariates none --merge-correlated"
    yield (
        "2,000 x 2,000, merging",
        f"wide.csv out group --no-figures {options}",
        build_api_script("sigmoid_cohort(2000, 2000, 0.4)", merge_call),
    )
    vertex_command = "surface out group --regions vertices --draws 200 --tolerance none"
    yield (
        "18,426 vertices, with figures",
        vertex_command,
        build_api_script("vertex_cohort()", "fe.fit(*data, draws=200, tolerance=None).scans"),
    )


def write_inputs(directory, seed):
    simulate = fe.simulate
    simulate.write_adni_export(directory / "adni", seed=seed)
    simulate.write_surface_files(directory / "surface", simulate.vertex_cohort(seed=seed))
    formats.write_petprep(directory / "bids", simulate.tau_cohort((1100, 650, 250), regions="dk68"))
    tables = {
        "usual": simulate.tau_cohort(GROUP_SIZES["5,000"], seed=seed),
        "large": simulate.tau_cohort(GROUP_SIZES["50,000"], seed=seed),
        "single": simulate.tau_cohort(seed=seed),
        "three": simulate.follow_up_cohort(tracers=TRACER_FRACTIONS, staying=0, seed=seed),
        "four": simulate.tau_cohort(subtypes=4, seed=seed),
        "wide": simulate.sigmoid_cohort(2000, 2000, 0.4, seed=seed),
    }
    for name, cohort in tables.items():
        table = (
            cohort.people.filter(["diagnosis", "age", "sex", "tracer"]).join(cohort.values).round(3)
        )
        table.to_csv(directory / f"{name}.csv", index_label="id")
    for name, (_, groups) in LONGITUDINAL_STUDIES.items():
        study = simulate.follow_up_cohort(groups, seed=seed)
        table = study.people.set_index("person")[["visit", "diagnosis", "age", "sex"]]
        table[study.values.columns] = study.values.to_numpy()
        table.round(3).to_csv(directory / f"{name}.csv", index_label="id")


def measure_all_cases(seed):
    program = Path(sys.executable).with_name("fastebm-neuro")
    rows = []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # In a separate process, since a child's peak memory starts at its parent's.
        script = f"from benchmarks.speed import *; write_inputs(Path({name!r}), {seed})"
        subprocess.run([sys.executable, "-c", script], check=True)
        # Fill numba's cache, so that only the first row includes compilation.
        warm_up_script = "import fastebm_neuro as fe; c = fe.simulate.tau_cohort(); "
        warm_up_script += (
            "[fe.fit(c.values, c.is_control, method=m).scans for m in ('fastebm', 'mallows')]"
        )
        measure_process([sys.executable, "-c", warm_up_script], directory)
        first_run = measure_process(
            [program, "adni", "out", "group", "--no-figures"], directory, NUMBA_CACHE_DIR=name
        )
        rows.append(("First run, compiling, no figures", *first_run[:2], np.nan, np.nan))
        for title, arguments, script in iter_cases(seed):
            command = measure_median_run(program, arguments, directory)
            _, memory, stdout = measure_process([sys.executable, "-c", script], directory)
            rows.append((title, *command[:2], json.loads(stdout.splitlines()[-1]), memory))
        concurrent_command = f"{program} adni a group & {program} adni b group; wait"
        rows.append(
            (
                "Two runs with every figure, side by side",
                *measure_process(["sh", "-c", concurrent_command], directory)[:2],
            )
        )
        nilearn_run = measure_process(
            [sys.executable, "-c", NILEARN_SCRIPT], directory, MPLBACKEND="agg"
        )
        rows.append(("nilearn drawing the 24 panels alone", *nilearn_run[:2], np.nan, np.nan))
    columns = ["Work", "Command, s", "Command, GB", "API, s", "API, GB"]
    return pd.DataFrame(rows, columns=columns).round(2)


def run_benchmark(seed):
    yield measure_all_cases(seed)
