"""From an image to heatmaps and points. Stored models name these classes by this path."""

from anatomark.networks.heatmaps import RegressedHeatmaps, SoftmaxHeatmaps
from anatomark.networks.localizer import Localizer
from anatomark.networks.resunet import ResUNet
from anatomark.networks.scn import SpatialConfigurationNet
from anatomark.networks.unet import PaperUNet

__all__ = ["Localizer", "PaperUNet", "RegressedHeatmaps", "ResUNet", "SoftmaxHeatmaps", "SpatialConfigurationNet"]
