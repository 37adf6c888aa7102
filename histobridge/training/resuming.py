"""Keeping finished networks, so that an interrupted two-stage training can go on from there."""

import hashlib
import shutil
from pathlib import Path

import msgspec
import torch

from histobridge.models.folder import load_weights, save_weights
from histobridge.records import write_record
from histobridge.training.loop import History


class FinishedNetworks:
    """A hidden folder beside the model. Only a run with the same data and settings uses it."""

    def __init__(self, out: Path, identity: object) -> None:
        out = out.resolve()
        self._root = out.with_name(f".{out.name}.unfinished")
        self._folder = self._root / hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]
        self.was_resumed = False

    def load(self, name: str, network: torch.nn.Module) -> History | None:
        record = self._folder / f"{name}.json"
        if not record.exists():
            return None
        load_weights(network, self._folder, name)
        self.was_resumed = True
        return msgspec.json.decode(record.read_bytes(), type=History)

    def save(self, name: str, network: torch.nn.Module, history: History) -> None:
        save_weights(network, self._folder, name)
        write_record(self._folder / f"{name}.json", history)

    def discard(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)
