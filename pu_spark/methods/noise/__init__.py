"""Filters that find wrong labels. They share the votes and the guard; each adds only its decision."""

from pu_spark.methods.noise.base import NoiseFilter
from pu_spark.methods.noise.committee import CVF, MVF
from pu_spark.methods.noise.dps import DPS, DPSPaper
from pu_spark.methods.noise.iterative import INFFC, IPF
from pu_spark.methods.noise.label_noise import LabelNoise
from pu_spark.methods.noise.thresholds import HARF, LPS, PSAM, RFVote

_FILTERS: list[type[NoiseFilter]] = [LabelNoise, DPS, DPSPaper, RFVote, HARF, MVF, CVF, PSAM, LPS, IPF, INFFC]
FILTERS = {method.name: method for method in _FILTERS}
