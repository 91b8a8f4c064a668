"""`TabulatedStager` on step curves, whose stages are known."""

import numpy as np
import pytest

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.tabulated.curves import TabulatedCurves
from fastebm_neuro.models.tabulated.staging import TabulatedStager, TabulatedSubtype

DIRECTIONS = np.array([1.0, -1, 1, 1])


def build_subtype(event_times):
    """Each feature rises by 0.25 per node, and by 10 at its event."""
    nodes = np.arange(41)[:, None]
    curves = TabulatedCurves(
        normal_mean=np.zeros(4),
        trajectory=10.0 * (nodes > event_times) + nodes / 4,
        noise_sd=np.full((41, 4), 0.1),
        loadings=np.empty((0, 4)),
        timing=np.zeros(4),
        amplitude_sd=0.02,
        prior=np.full(41, 1 / 41),
        degrees_of_freedom=10,
    )
    return TabulatedSubtype(curves, np.array(event_times), event_time_sd=0.1, last_stage=3)


FIRST = build_subtype([8.5, 18.5, 28.5, np.inf])
SECOND = build_subtype([28.5, 18.5, 8.5, np.inf])
SINGLE = TabulatedStager((FIRST,), np.ones(1), DIRECTIONS)
MIXTURE = TabulatedStager((FIRST, SECOND), np.array([0.7, 0.3]), DIRECTIONS, has_subtypes=True)


def test_stage_equals_known_event_count():
    stages = SINGLE.stage(FIRST.curves.trajectory[[0, 4, 13, 23, 35]] * DIRECTIONS)

    np.testing.assert_allclose(stages.probability, np.eye(5)[[0, 0, 1, 2, 3]], atol=1e-3)
    np.testing.assert_allclose(stages.event_probability, np.tri(5, 4, -2), atol=1e-3)
    np.testing.assert_allclose(stages.affected, [0, 1, 1, 1, 1], atol=1e-3)
    assert stages.fits.all()
    assert stages.subtypes is None


def test_subtype_determines_which_event_has_passed():
    values = np.array([FIRST.curves.trajectory[13], SECOND.curves.trajectory[13], np.zeros(4)])

    stages = MIXTURE.stage(values * DIRECTIONS)

    np.testing.assert_allclose(stages.subtypes, [[1, 0], [0, 1], [0.7, 0.3]], atol=1e-3)
    np.testing.assert_allclose(stages.event_probability[:2], np.eye(4)[[0, 2]], atol=1e-3)


def test_outlier_fits_only_with_its_noise_ratio_and_empty_scan_never():
    z = np.array([[-3, 0, 0, 0], [-3, 0, 0, 0], [np.nan] * 4])

    stages = SINGLE.stage(z, np.array([1, 20, 1]))

    assert stages.fits.tolist() == [False, True, False]
    assert np.isnan(stages.misfit).tolist() == [False, False, True]


def test_stage_shares_count_the_nodes_between_events():
    shares, steps = MIXTURE.compute_stage_shares()

    np.testing.assert_allclose(shares, np.array([9, 10, 10, 12, 0]) / 41, atol=2e-3)
    assert steps.tolist() == [0, 1, 2, 3, 4]


def test_linearization_is_at_the_node_of_the_likeliest_subtype():
    values = SECOND.curves.trajectory[[12]] + [0.01, 0.02, 0, np.nan]

    linearization = MIXTURE.linearize(values * DIRECTIONS, np.array([0.5]))

    np.testing.assert_allclose(linearization.time, [12 / 40])
    np.testing.assert_allclose(linearization.slope, [[40 / 4] * 4])
    np.testing.assert_allclose(linearization.residuals, [[0.01, 0.02, 0, 0]])
    np.testing.assert_allclose(linearization.precision, [[400, 400, 400, 0]])


def test_crossing_times_raise_input_error():
    with pytest.raises(InputError, match=r"0\.2\.0 or earlier.*Refit"):
        SINGLE.compute_crossing_times(np.ones((1, 4)))
