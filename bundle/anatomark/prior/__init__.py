"""Anatomical priors that refine a network's points. Stored models name these classes by this path."""

from anatomark.prior.gaffa import Gaffa
from anatomark.prior.graphical import GraphicalModel
from anatomark.prior.normalised import NormalisedGaffa

__all__ = ["Gaffa", "GraphicalModel", "NormalisedGaffa"]
