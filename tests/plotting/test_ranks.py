import numpy as np
import pandas as pd

import fastebm_neuro as fe


def test_rank_plot_draws_each_events_statistics(tau_model):
    events = tau_model.events.loc[tau_model.order]
    figure = fe.plot_ranks(tau_model.events)
    (axes,) = figure.axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == [tau_model.atlas.get_title(name) for name in events.index]
    means, medians = axes.lines
    np.testing.assert_array_equal(means.get_xdata(), events["rank_mean"])
    np.testing.assert_array_equal(medians.get_xdata(), events["rank_median"])
    intervals = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_array_equal(intervals, events[["rank_low", "rank_high"]] + [-0.5, 0.5])


def test_positional_variance_is_darkest_at_largest_proportion():
    proportions = pd.DataFrame(np.eye(3)[[1, 2, 0]], list("abc"), [1, 2, 3])
    figure = fe.plot_positional_variance(proportions)
    figure.canvas.draw()
    axes = figure.axes[0]
    red_channel = np.asarray(figure.canvas.buffer_rgba())[::-1, :, 0]
    x = axes.transData.transform([(rank, 0) for rank in proportions])[:, 0].astype(int)
    for label, (name, row) in zip(axes.get_yticklabels(), proportions.iterrows(), strict=True):
        y = int(label.get_window_extent().intervaly.mean()) + 3  # above the grid line
        assert label.get_text() == name
        assert (red_channel[y, x] < 128).tolist() == row.tolist()
