"""The studies whose tables are recognised."""

from fastebm_neuro.io.studies.a4 import A4
from fastebm_neuro.io.studies.adni import ADNI
from fastebm_neuro.io.studies.nacc import NACC
from fastebm_neuro.io.studies.phc import PHC

STUDIES = (PHC, NACC, ADNI, A4)  # in order of precedence, since a table may match several
