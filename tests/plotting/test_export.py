import pandas as pd
from pypdf import PdfReader

import fastebm_neuro as fe


def test_pdf_keeps_non_latin_text(tmp_path):
    events = pd.DataFrame({"rank": [1, 2]}, ["ctx-lh-insula", "Жэл β"])
    fe.save_figure(fe.plot_cumulative(events), tmp_path / "map.pdf")
    text = PdfReader(tmp_path / "map.pdf").pages[0].extract_text().replace(" ", "")
    assert "Жэлβ" in text
    assert "Rank≤2" in text
