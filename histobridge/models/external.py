"""An external model: an ONNX graph made elsewhere, described by a small `model.json`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np

from histobridge.annotations import PALETTE, Color
from histobridge.classes import class_key
from histobridge.errors import InputError
from histobridge.models.card import (
    FORMAT_VERSION,
    ONLY_NETWORK,
    Architecture,
    Margin,
    ModelCard,
    Mpp,
    NetworkCard,
)
from histobridge.models.runtimes import OnnxRuntime
from histobridge.objects.settings import Cleanup, CleanupGroup
from histobridge.support.arrays import Array
from histobridge.support.files import files_in
from histobridge.support.records import check_version
from histobridge.support.text import read_utf8

_FIX = "Correct it; docs/own-model.md lists the fields"
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}

Name = Annotated[str, msgspec.Meta(pattern=r"\S")]
Spread = Annotated[float, msgspec.Meta(gt=0)]


class Scaling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Of RGB from 0 to 1."""

    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[Spread, Spread, Spread] = (1, 1, 1)


class Description(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    classes: Annotated[list[Name], msgspec.Meta(min_length=1, max_length=254)]
    mpp: Mpp
    normalisation: Scaling = Scaling()
    output: Literal["logits", "probabilities"] | None = None
    """By default, probabilities if the output for a trial image lies within 0 and 1."""
    stride: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 32
    margin: Margin = 64
    tile: Annotated[int, msgspec.Meta(ge=32, le=8192)] = 512
    colors: dict[str, Color] = {}
    cleanup: Cleanup | None = None
    detections: list[str] = []
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class ExternalModel:
    path: Path
    description: Description
    graph: Path

    @classmethod
    def read(cls, path: Path) -> ExternalModel:
        try:
            check_version(path, text := read_utf8(path), FORMAT_VERSION)
            description = msgspec.json.decode(text, type=Description, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(path, f"this does not describe a model ({error})", _FIX) from error
        classes = description.classes
        if len(classes) > 1 and class_key(classes[0]) == "background":
            description = msgspec.structs.replace(description, classes=classes[1:])
        graphs = files_in(path.parent, [".onnx"])
        graphs = [each for each in graphs if each.stem == ONLY_NETWORK] or graphs
        if len(graphs) != 1:
            raise InputError(path.parent, "it has no model.onnx", "Give the graph that name")
        return cls(path, description, graphs[0])

    def card(self) -> ModelCard:
        given, classes = self.description, self.description.classes
        network = NetworkCard(
            architecture=Architecture("onnx"),
            outputs=len(classes) + 1,
            stride=given.stride,
            margin=given.margin,
            tile=given.tile,
        )
        colors = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(classes)}
        return ModelCard(
            classes=classes,
            colors=colors | given.colors,
            mpp=given.mpp,
            networks={ONLY_NETWORK: network},
            cleanup=[CleanupGroup([name], given.cleanup) for name in classes if given.cleanup],
            detections=given.detections,
            recipe={"name": "onnx"},
        )


class ExternalRuntime:
    """Fits tiles to what the graph takes, and turns its answer into logits with a background."""

    tile_scale = 1.0

    def __init__(self, model: ExternalModel) -> None:
        self._model, self._given, self._graph = model, model.description, OnnxRuntime(model.graph)
        self.workers = self._graph.workers
        inputs = list(self._graph.inputs.values())
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in _TYPES else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            fix = "Export it with one input of N×3×H×W or N×H×W×3"
            raise InputError(model.graph, "its input is not one batch of RGB images", fix)
        self._input, self._channels_last = inputs[0], shape[1] != 3
        sides = shape[1:3] if self._channels_last else shape[2:]
        self._fixed = [side if isinstance(side, int) else None for side in sides]
        self._batch = shape[0] if isinstance(shape[0], int) else 1
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        noise[:32] = (np.arange(64) * 4)[:, None]
        trial = self._answer(noise[: self._fixed[0], : self._fixed[1]])
        in_range = trial.min() >= 0 and trial.max() <= 1
        self._is_logits = self._given.output == "logits" or not (self._given.output or in_range)

    def logits(self, image: Array, *contexts: Array) -> Array:
        for axis, side in enumerate(self._fixed):
            if side and image.shape[axis] > side:
                return self._in_windows(image, axis, side)
        answer = self._answer(image)
        has_background = len(answer) > len(self._given.classes)
        if not self._is_logits:
            odds = answer if has_background else answer / np.maximum(1 - answer, 1e-7)
            answer = np.log(np.maximum(odds, 1e-7))
        if has_background:
            return answer
        # Each channel is a sigmoid of its own: the strongest counts, against a background of 0.
        answer = np.where(answer == answer.max(axis=0), answer, -50)
        return np.concatenate([np.zeros_like(answer[:1]), answer])

    def _in_windows(self, image: Array, axis: int, side: int) -> Array:
        """For a graph of a fixed size: windows that overlap, each trusted in its middle."""
        length, margin = image.shape[axis], min(self._given.margin, side // 4)
        starts = np.array([*range(0, length - side, side - 2 * margin), length - side])
        cuts = [0, *(starts[:-1] + side + starts[1:]) // 2, length]
        pieces = [
            self.logits(image.take(range(start, start + side), axis)).take(
                range(begin - start, end - start), axis + 1
            )
            for start, begin, end in zip(starts, cuts, cuts[1:], strict=False)
        ]
        return np.concatenate(pieces, axis + 1)

    def _answer(self, image: Array) -> Array:
        (height, width), given = image.shape[:2], self._given
        sides = [
            fixed or side + -side % given.stride
            for fixed, side in zip(self._fixed, (height, width), strict=True)
        ]
        padding = ((0, sides[0] - height), (0, sides[1] - width), (0, 0))
        pixels = np.pad(image, padding, constant_values=255)
        if _TYPES[self._input.type] != np.uint8:
            scaling = np.array([given.normalisation.mean, given.normalisation.std], np.float32)
            pixels = (pixels / np.float32(255) - scaling[0]) / scaling[1]
        pixels = pixels if self._channels_last else pixels.transpose(2, 0, 1)
        batch: Array = np.stack([pixels] * self._batch).astype(_TYPES[self._input.type], order="C")
        try:
            answer = self._graph.run({self._input.name: batch})[0]
        except Exception as error:  # its exception classes share no base of their own
            cause = f"it fails on a tile of {sides[1]} × {sides[0]} pixels"
            raise InputError(self._model.graph, cause, "Set its stride in model.json") from error
        return self._as_channels(answer, sides)[:, :height, :width]

    def _as_channels(self, answer: Array, sides: list[int]) -> Array:
        count = len(self._given.classes)
        answer = answer[None] if answer.ndim == 2 else answer
        if answer.ndim == 3 and answer.shape[2] <= count + 1 < answer.shape[0]:
            answer = answer.transpose(2, 0, 1)
        shrink = sides[1] / answer.shape[2] if answer.ndim == 3 else 0
        if answer.dtype.kind != "f" or shrink not in (1, 2, 4, 8, 16):
            fix = "Export it so that it gives a score for each class at each pixel"
            raise InputError(self._model.graph, "its output is not a map of scores", fix)
        if len(answer) not in (count, count + 1):
            cause = f"it names {count} class(es), but the graph gives {len(answer)} channel(s)"
            raise InputError(self._model.path, cause, "List the classes in the channels' order")
        answer = answer.astype(np.float32, copy=False)
        return answer if shrink == 1 else np.stack([cv2.resize(c, sides[::-1]) for c in answer])
