"""From an image to heatmaps and points. Stored models name these classes by this path."""

from anatomark.networks.classic import ClassicUNet
from anatomark.networks.compact import CompactUNet
from anatomark.networks.ensemble import Ensemble, Network, first_member
from anatomark.networks.heatmaps import RegressedHeatmaps, SmoothedHeatmaps, SoftmaxHeatmaps
from anatomark.networks.localizer import Localizer
from anatomark.networks.resunet import ResUNet
from anatomark.networks.scn import SpatialConfigurationNet
from anatomark.networks.unet import PaperUNet

__all__ = [
    "ClassicUNet",
    "CompactUNet",
    "Ensemble",
    "Localizer",
    "Network",
    "PaperUNet",
    "RegressedHeatmaps",
    "ResUNet",
    "SmoothedHeatmaps",
    "SoftmaxHeatmaps",
    "SpatialConfigurationNet",
    "first_member",
]
