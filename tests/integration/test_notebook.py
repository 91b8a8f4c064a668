"""Use from a notebook: displays, composed panels, and the scikit-learn estimator."""

import io
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import fastebm_neuro as fe
from tests.support.figures import assert_legible

QUICK_PARAMETERS = {"draws": 25, "resamples": 0, "n_jobs": 1}
PLOT_NAMES = "cumulative rank_map uncertainty_map ranks positional_variance trajectories stages"


def test_composed_figure_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pyplot.rc_context():
        namespace = runpy.run_path(Path(__file__).parents[2] / "examples/composed_figure.py")
    assert "Left-Amygdala" in namespace["model"].order[:12] and Path("figure1.pdf").exists()
    assert_legible(namespace["figure"])
    pyplot.close("all")


def test_figure_displays_without_pyplot():
    code = (
        "import sys, fastebm_neuro as fe; png = fe.plot_regions({'ctx-lh-insula': 1})._repr_png_();"
        "assert 'matplotlib.pyplot' not in sys.modules; sys.stdout.buffer.write(png)"
    )
    png = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert Image.open(io.BytesIO(png)).width > 800


def test_model_html_lists_only_first_events(tau_model):
    html = tau_model._repr_html_()
    first, *_, last = map(tau_model.atlas.get_title, tau_model.order)
    assert first in html and last not in html and "652 controls" in html


@pytest.fixture(scope="module")
def bilateral_model(small_cohort):
    """Half as many features to draw as in `tau_model`."""
    values = fe.average_hemispheres(small_cohort.values)
    return fe.fit(values, small_cohort.is_control, draws=25, resamples=25)


@pytest.mark.parametrize("name", PLOT_NAMES.split())
@pytest.mark.parametrize("container", ["axes", "subfigure"])
def test_plot_draws_only_within_ax(bilateral_model, name, container):
    figure = Figure((14, 9), layout="constrained")
    left, right = figure.subplots(1, 2) if container == "axes" else figure.subfigures(1, 2)
    if container == "axes":
        left.set_axis_off()
    assert getattr(fe, f"plot_{name}")(bilateral_model, ax=right) is figure
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=40)
    is_dark_column = np.asarray(Image.open(image).convert("L")).min(0) < 200
    assert not is_dark_column[:250].any() and is_dark_column[320:].mean() > 0.5


def test_estimator_matches_fit_function(small_cohort):
    X = small_cohort.values.join(small_cohort.covariates)
    y = ~small_cohort.is_control
    estimator = clone(fe.EventBasedModel(covariates=["age", "sex"], **QUICK_PARAMETERS))
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    stages = fe.fit(
        small_cohort.values, small_cohort.is_control, small_cohort.covariates, **QUICK_PARAMETERS
    ).scans
    np.testing.assert_array_equal(estimator.fit(X, y).predict(X), stages["stage"])
    transformed = estimator.set_output(transform="pandas").transform(X)
    np.testing.assert_allclose(transformed, stages[transformed.columns], atol=1e-3)
    with pytest.raises(fe.InputError, match="True for each patient"):
        estimator.fit(X, small_cohort.people["diagnosis"])


def test_estimator_supports_pipelines_and_cross_validation(small_cohort):
    X = small_cohort.values.to_numpy()
    y = ~small_cohort.is_control.to_numpy()
    estimator = fe.EventBasedModel(**QUICK_PARAMETERS)
    folds = StratifiedKFold(2)
    pipeline = make_pipeline(estimator, LogisticRegression())
    assert cross_val_score(pipeline, X, y, cv=folds, scoring="roc_auc").min() > 0.6
    # Reversing the columns lowers the likelihood; rescaling changes it by the log Jacobian.
    estimator.fit(X[::2], y[::2])
    assert estimator.score(X[1::2]) > estimator.score(X[1::2, ::-1]) + 10
    scores = cross_val_score(estimator, X, y, cv=folds)
    rescaled_scores = cross_val_score(estimator, 2 * X, y, cv=folds)
    np.testing.assert_allclose(scores - rescaled_scores, X.shape[1] * np.log(2), atol=0.1)
