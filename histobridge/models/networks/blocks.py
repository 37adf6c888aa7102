"""What networks share: convolutions, and the table of pretrained encoders."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from monai.networks.blocks import Convolution
from monai.networks.nets import ResNet
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from histobridge.errors import HistobridgeError, InputError
from histobridge.support.files import StrPath, require_file

HUB_FILE = "model.safetensors"
_WIDTHS = [64, 128, 256, 512]

log = logging.getLogger(__name__)


def conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Module:
    """Convolution, batch norm and ReLU."""
    after: dict[str, Any] = {"norm": "batch", "act": ("relu", {"inplace": True})}
    return Convolution(2, inputs, outputs, 1, kernel, dilation=dilation, bias=False, **after)


def stack(widths: Sequence[int], dilation: int = 1) -> nn.Module:
    """3×3 convolutions from each width to the next."""
    return nn.Sequential(*(conv(a, b, dilation=dilation) for a, b in pairwise(widths)))


def enlarge(features: Tensor, factor: int) -> Tensor:
    return nn.functional.interpolate(features, scale_factor=factor, mode="bilinear")


class ResNetEncoder(ResNet):
    """Gives the stem's features, at stride 2, and those of each stage, at 4, 8 and so on."""

    def __init__(self, stages: int, *, antialias: bool = False) -> None:
        """`antialias` blurs before strides 16 and 32, so a shift by 8 pixels changes little."""
        if stages not in (2, 3, 4):
            raise ValueError("stages must be 2, 3 or 4")
        super().__init__(
            "basic",
            [2, 2, 2, 2],
            _WIDTHS,
            spatial_dims=2,
            conv1_t_stride=2,
            feed_forward=False,
            bias_downsample=False,
        )
        self.antialias = antialias
        self.widths = [_WIDTHS[0], *_WIDTHS[:stages]]
        for unused in range(stages + 1, 5):
            delattr(self, f"layer{unused}")

    def dilate_last_stage(self) -> None:
        """Keep the resolution of the stage before, with the same field of view."""
        stage = getattr(self, f"layer{len(self.widths) - 1}")
        for layer in stage.modules():
            if isinstance(layer, nn.Conv2d):
                if layer.stride == (1, 1):
                    layer.dilation = layer.padding = (2, 2)
                layer.stride = (1, 1)

    def forward(self, image: Tensor) -> list[Tensor]:  # type: ignore[override]
        features = [self.act(self.bn1(self.conv1(image)))]
        deep = self.maxpool(features[0])
        for stage in range(1, len(self.widths)):
            deep = _blurred(deep) if self.antialias and stage > 2 else deep
            deep = getattr(self, f"layer{stage}")(deep)
            features.append(deep)
        return features


def _blurred(features: Tensor) -> Tensor:
    """The binomial 3×3 filter, as two 2×2 means."""
    # Padding inside the pooling gives wrong gradients on CUDA (pytorch#188344).
    return avg_pool2d(avg_pool2d(pad(features, (1, 1, 1, 1), "replicate"), 2, 1), 2, 1)


# Each encoder with the repository and the commit on huggingface.co of its pretrained weights.
ENCODERS: dict[type[nn.Module], str] = {
    ResNetEncoder: "timm/resnet18.tv_in1k@bbd144b3e5565108aad885f145491d11bc6ce807"
}


def encoders_in(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if type(module) in ENCODERS]


def load_encoder_weights(network: nn.Module, source: StrPath | None) -> str:
    """Load from a file, from the hub (None) or not at all ('none'), and say which happened."""
    origin = "none"
    if source is not None and str(source).lower() == "none":
        return origin
    for encoder in encoders_in(network):
        repository = (pinned := ENCODERS[type(encoder)]).partition("@")[0]
        path = _download(pinned) if source is None else require_file(source)
        try:
            weights, own = load_file(path), encoder.state_dict()
            needed = [name for name in own if not name.endswith("num_batches_tracked")]
            encoder.load_state_dict(own | {name: weights[name] for name in needed})
        except (SafetensorError, KeyError, RuntimeError) as error:
            cause = "these are not the encoder's weights as safetensors"
            fix = f"Give `encoder_weights` the {HUB_FILE} of {repository}, or 'none'"
            raise InputError(path, cause, fix) from error
        origin = repository if source is None else "a file"
    return origin


def _download(pinned: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    repository, commit = pinned.split("@")
    if isinstance(cached := try_to_load_from_cache(repository, HUB_FILE, revision=commit), str):
        return Path(cached)
    log.info("Downloading the encoder's weights, %s, from huggingface.co", repository)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repository, HUB_FILE, revision=commit, token=False))
    except Exception as error:  # the hub's client passes on whatever its HTTP library raises
        raise HistobridgeError(
            f"{repository} could not be downloaded from huggingface.co. Pass `encoder_weights` "
            f'with a copy of its {HUB_FILE}, or `encoder_weights="none"` to train from scratch.'
        ) from error
