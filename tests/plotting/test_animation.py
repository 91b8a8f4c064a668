import numpy as np
from PIL import Image, ImageSequence

import fastebm_neuro as fe


def test_each_frame_colors_more_pixels(tau_model, tmp_path):
    events = tau_model.events.loc[tau_model.order[::22]].assign(rank=[1, 2, 3])
    fe.animate_spread(events, flat=True).save(tmp_path / "spread.gif", writer="pillow", dpi=40)
    with Image.open(tmp_path / "spread.gif") as gif:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    colored_counts = [(np.ptp(frame, axis=2) > 40).sum() for frame in frames]
    assert len(frames) == 4
    assert (np.diff(colored_counts) > 0).all()
