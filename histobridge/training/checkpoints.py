"""Keeping each network's progress, so that the same command continues an interrupted training."""

import hashlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from histobridge.errors import InputError
from histobridge.support.files import write_bytes

Weights = dict[str, torch.Tensor]


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    validations: list[tuple[int, float | None, float | None]] = field(default_factory=list)
    """Step, mean Dice and mean object F1."""
    best_step: int = 0
    best_merit: float | None = None
    done: float = 0
    """The share of the schedule that lies behind."""
    validation_pixels: float = 0
    network_share: float = 0
    """The share of the steps' time that was spent in the network."""


@dataclass
class State:
    """Everything that the next step depends on."""

    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    best_weights: Weights = field(default_factory=dict)
    history: History = field(default_factory=History)


class Checkpoints:
    """A hidden folder beside the model. Only a run with the same data and settings uses it."""

    def __init__(self, out: Path, identity: object) -> None:
        out = out.resolve()
        self.run = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]
        self._root = out.with_name(f".{out.name}.unfinished")
        self.are_present = (self._root / self.run).is_dir()

    def restore(self, name: str, state: State) -> None:
        path = self._path(name)
        if not path.exists():
            return
        tables: dict[str, Weights] = {"network": {}, "best": {}, "optimiser": {}}
        try:
            with safe_open(path, "pt") as file:
                state.history = msgspec.json.decode(file.metadata()["history"], type=History)
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    table, _, rest = key.partition(".")
                    tables[table][rest] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise InputError(
                self._root, "the checkpoint is damaged", "Delete this folder"
            ) from error
        state.network.load_state_dict(tables["network"])
        state.best_weights = tables["best"]
        parameters = [p for group in state.optimiser.param_groups for p in group["params"]]
        stored = state.optimiser.state_dict()
        for key, value in tables["optimiser"].items():
            number, _, moment = key.partition(".")
            # Fused optimisers take a moment to be laid out in memory like its parameter.
            if value.ndim:
                value = torch.empty_like(parameters[int(number)]).copy_(value)
            stored["state"].setdefault(int(number), {})[moment] = value
        state.optimiser.load_state_dict(stored)

    def save(self, name: str, state: State) -> None:
        moments = {
            f"{number}.{moment}": value
            for number, values in state.optimiser.state_dict()["state"].items()
            for moment, value in values.items()
        }
        tables = {
            "network": state.network.state_dict(),
            "best": state.best_weights,
            "optimiser": moments,
        }
        tensors = {
            f"{table}.{key}": value.cpu().contiguous()
            for table, values in tables.items()
            for key, value in values.items()
        }
        history = msgspec.json.encode(state.history).decode()
        write_bytes(self._path(name), save(tensors, {"history": history}))

    def discard(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)

    def _path(self, name: str) -> Path:
        return self._root / self.run / f"{name}.safetensors"
