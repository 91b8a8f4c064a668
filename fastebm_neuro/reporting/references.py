"""The references of the methods text, as plain text and as BibTeX."""

from dataclasses import dataclass, field

# BibTeX fields by citation key
BIBLIOGRAPHY = {
    "braak1991": {
        "entry_type": "article",
        "author": "Braak, H. and Braak, E.",
        "title": "Neuropathological stageing of Alzheimer-related changes",
        "journal": "Acta Neuropathologica",
        "year": "1991",
        "volume": "82",
        "number": "4",
        "pages": "239--259",
        "doi": "10.1007/BF00308809",
    },
    "desikan2006": {
        "entry_type": "article",
        "author": "Desikan, R. S. and others",
        "title": "An automated labeling system for subdividing the human cerebral cortex on MRI "
        "scans into gyral based regions of interest",
        "journal": "NeuroImage",
        "year": "2006",
        "volume": "31",
        "number": "3",
        "pages": "968--980",
        "doi": "10.1016/j.neuroimage.2006.01.021",
    },
    "fastebm": {
        "entry_type": "misc",
        "author": "Javid and others",
        "title": "FastEBM: Fast, Scalable, and Uncertainty-Aware Event-Based Disease Progression "
        "Modeling",
        "year": "2026",
        "doi": "10.64898/2026.07.18.739221",
    },
    "firth2020": {
        "entry_type": "article",
        "author": "Firth, N. C. and others",
        "title": "Sequences of cognitive decline in typical Alzheimer's disease and posterior "
        "cortical atrophy estimated using a novel event-based model of disease progression",
        "journal": "Alzheimer's and Dementia",
        "year": "2020",
        "volume": "16",
        "number": "7",
        "pages": "965--973",
        "doi": "10.1002/alz.12083",
    },
    "fonteijn2012": {
        "entry_type": "article",
        "author": "Fonteijn, H. M. and others",
        "title": "An event-based model for disease progression and its application in familial "
        "Alzheimer's disease and Huntington's disease",
        "journal": "NeuroImage",
        "year": "2012",
        "volume": "60",
        "number": "3",
        "pages": "1880--1889",
        "doi": "10.1016/j.neuroimage.2012.01.062",
    },
    "young2014": {
        "entry_type": "article",
        "author": "Young, A. L. and others",
        "title": "A data-driven model of biomarker changes in sporadic Alzheimer's disease",
        "journal": "Brain",
        "year": "2014",
        "volume": "137",
        "number": "9",
        "pages": "2564--2577",
        "doi": "10.1093/brain/awu176",
    },
    "young2015": {
        "entry_type": "inproceedings",
        "author": "Young, A. L. and others",
        "title": "Multiple Orderings of Events in Disease Progression",
        "booktitle": "Information Processing in Medical Imaging (IPMI)",
        "year": "2015",
    },
}


@dataclass
class References:
    """A reference list, numbered in order of first citation."""

    keys: list[str] = field(default_factory=list)

    def cite(self, *keys: str) -> str:
        """Add any new `keys` to the list, and return a citation such as "[1, 2]"."""
        self.keys += [key for key in keys if key not in self.keys]
        numbers = [str(self.keys.index(key) + 1) for key in keys]
        return f"[{', '.join(numbers)}]"

    def format_entries(self) -> list[str]:
        return [_format_entry(BIBLIOGRAPHY[key]) for key in self.keys]

    def format_bibtex(self) -> str:
        return "\n".join(_format_bibtex_entry(key) for key in self.keys)


def _format_bibtex_entry(key: str) -> str:
    fields = dict(BIBLIOGRAPHY[key])
    entry_type = fields.pop("entry_type")
    fields["title"] = f"{{{fields['title']}}}"  # braces keep its capitals
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
    return f"@{entry_type}{{{key},\n{lines}}}\n"


def _format_entry(fields: dict[str, str]) -> str:
    """Format a reference in Vancouver style."""
    names = [
        name.replace(". ", "").replace(".", "").replace(",", "")
        for name in fields["author"].split(" and ")
    ]
    authors = ", ".join(names).replace(", others", " et al")  # BibTeX's keyword
    venue = " ".join(fields[name] for name in ("journal", "booktitle", "year") if name in fields)
    if "volume" in fields:
        pages = fields["pages"].replace("--", "\N{EN DASH}")
        venue += f"; {fields['volume']}({fields['number']}): {pages}"
    link = f"doi:{fields['doi']}" if "doi" in fields else ""
    citation = ". ".join(filter(None, [authors, fields["title"], venue]))
    return f"{citation}. {link}".strip()
