"""The table of pretrained encoders, and their weights.

An encoder gives a list of features at its `strides`, with `widths` channels.
"""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from monai.networks.nets import ResNet
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn, ones
from torch.nn.functional import avg_pool2d, gelu, pad

from histobridge.errors import HistobridgeError, InputError
from histobridge.support.files import StrPath, require_file

HUB_FILE = "model.safetensors"
_LONGEST_WAIT = 24 * 3600

log = logging.getLogger(__name__)


_WIDTHS = [64, 128, 256, 512]


class ResNetEncoder(ResNet):
    """Gives the stem's features, at stride 2, and those of each stage, at 4, 8 and so on."""

    pretrained = "timm/resnet18.tv_in1k@bbd144b3e5565108aad885f145491d11bc6ce807"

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
        self.strides = [2**depth for depth in range(1, stages + 2)]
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


class _ChannelNorm(nn.LayerNorm):
    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _ConvNeXtBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = _ChannelNorm(width, 1e-6)
        layers = {"fc1": nn.Conv2d(width, 4 * width, 1), "fc2": nn.Conv2d(4 * width, width, 1)}
        self.mlp = nn.ModuleDict(layers)
        self.gamma = nn.Parameter(ones(width) / 10)

    def forward(self, features: Tensor) -> Tensor:
        change = self.mlp["fc2"](gelu(self.mlp["fc1"](self.norm(self.conv_dw(features)))))
        return features.addcmul(change, self.gamma.view(-1, 1, 1))


class ConvNeXtEncoder(nn.Module):
    """ConvNeXt-Atto. It keeps no statistics of the training slides, as batch norm does."""

    pretrained = "timm/convnext_atto.d2_in1k@435c0a8d02d5b872e90c8cde36887465982cb399"

    def __init__(self, stages: int) -> None:
        super().__init__()
        if stages not in (2, 3, 4):
            raise ValueError("stages must be 2, 3 or 4")
        self.widths = [40 * 2**stage for stage in range(stages)]
        self.strides = [4 * 2**stage for stage in range(stages)]
        self.stem = nn.Sequential(nn.Conv2d(3, 40, 4, 4), _ChannelNorm(40, 1e-6))
        self.stages = nn.ModuleList()
        for width, depth in zip(self.widths, (2, 2, 6, 2), strict=False):
            stage = nn.Sequential()
            if self.stages:
                halving = _ChannelNorm(width // 2, 1e-6), nn.Conv2d(width // 2, width, 2, 2)
                stage.add_module("downsample", nn.Sequential(*halving))
            stage.add_module("blocks", nn.Sequential(*map(_ConvNeXtBlock, [width] * depth)))
            self.stages.append(stage)

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


type Encoder = ResNetEncoder | ConvNeXtEncoder

# Each has the repository and the commit on huggingface.co of its weights, as `pretrained`.
ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "resnet18": partial(ResNetEncoder, antialias=True),
    "convnext-atto": ConvNeXtEncoder,
}


def encoders_in(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if hasattr(module, "pretrained")]


def load_encoder_weights(network: nn.Module, source: StrPath | None) -> str:
    """Load from a file, from the hub (None) or not at all ('none'), and say which happened."""
    origin = "none"
    if source is not None and str(source).lower() == "none":
        return origin
    for encoder in encoders_in(network):
        repository = (pinned := str(encoder.pretrained)).partition("@")[0]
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
    # Years in HF_HUB_ETAG_TIMEOUT, as set for a slow mirror, overflow the HTTP library's timer.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repository, HUB_FILE, revision=commit, token=False))
    except Exception as error:  # the hub's client passes on whatever its HTTP library raises
        raise HistobridgeError(
            f"{repository} could not be downloaded from huggingface.co. Pass `encoder_weights` "
            f'with a copy of its {HUB_FILE}, or `encoder_weights="none"` to train from scratch.'
        ) from error
