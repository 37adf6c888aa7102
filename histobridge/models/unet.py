"""The plain U-Net of the multiresolution paper: its experts and its baseline."""

from monai.networks.nets import BasicUNet


class UNet(BasicUNet):
    stride = 16

    def __init__(self, channels: int, width: int = 32, dropout: float = 0.25) -> None:
        features = [*(width * 2**level for level in range(5)), width]
        relu = ("relu", {"inplace": True})
        super().__init__(2, 3, channels, features, relu, "batch", bias=False, dropout=dropout)
        # Sizes are multiples of the stride, so the steps that pad odd ones are not needed.
        for up in (self.upcat_1, self.upcat_2, self.upcat_3, self.upcat_4):
            up.is_pad = False
