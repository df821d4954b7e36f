"""The default backbone: a ResNet-18 encoder under a thin decoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from monai.networks.blocks import Convolution, SubpixelUpsample
from monai.networks.layers import Conv
from monai.networks.nets import ResNet
from torch import Tensor, nn

ENCODER_CHANNELS = [64, 128, 256, 512]


class ResUNet(nn.Module):
    """Maps (B, 1, ...) images, with sides that divide by 32, to logits at half their size."""

    stride = 2

    def __init__(
        self, spatial_dims: int, out_channels: int, features: Sequence[int] = (128, 96, 64), dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.encoder = ResNet(
            "basic",
            [2, 2, 2, 2],
            ENCODER_CHANNELS,
            spatial_dims=spatial_dims,
            n_input_channels=1,
            conv1_t_stride=2,
            feed_forward=False,
            bias_downsample=False,
        )
        conv = Conv[Conv.CONV, spatial_dims]
        skips = ENCODER_CHANNELS[-2::-1]
        deeper = [ENCODER_CHANNELS[-1], *features[:-1]]
        self.from_below = nn.ModuleList(conv(c, f, 1) for c, f in zip(deeper, features, strict=True))
        self.from_skip = nn.ModuleList(conv(c, f, 1) for c, f in zip(skips, features, strict=True))
        self.mix = nn.ModuleList(
            Convolution(spatial_dims, f, f, act=("relu", {"inplace": True}), norm="batch", bias=False) for f in features
        )
        self.head = SubpixelUpsample(
            spatial_dims,
            features[-1],
            scale_factor=2,
            conv_block=conv(features[-1], out_channels * 2**spatial_dims, 1),
            apply_pad_pool=False,
        )
        self.mode = "bilinear" if spatial_dims == 2 else "trilinear"
        self.layout = torch.channels_last if spatial_dims == 2 else torch.channels_last_3d
        self.to(memory_format=self.layout)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        encoder = self.encoder
        x = encoder.maxpool(encoder.act(encoder.bn1(encoder.conv1(x))))
        skips = []
        for stage in (encoder.layer1, encoder.layer2, encoder.layer3, encoder.layer4):
            skips.append(x)
            x = stage(x)
        for below, beside, mix in zip(self.from_below, self.from_skip, self.mix, strict=True):
            x = mix(self.dropout(F.interpolate(below(x), scale_factor=2.0, mode=self.mode) + beside(skips.pop())))
        return self.head(x)
