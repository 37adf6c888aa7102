"""The work on one slide that needs no results folder, and so can run on any machine."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import shapely

from histobridge.errors import FileError, HistobridgeError, OutputError
from histobridge.locking import exclusive
from histobridge.models.devices import choose_device
from histobridge.models.folder import Model
from histobridge.models.runtimes import Runtime, open_runtimes
from histobridge.raster.slides import open_slide
from histobridge.segmentation.one_slide import Segmentation, Settings, segment_slide
from histobridge.segmentation.predictor import Predictor

# A process keeps the last model open for its next slide.
_opened: dict[object, tuple[str, dict[str, Runtime]]] = {}


@dataclass(frozen=True)
class Worker:
    model: Model
    fingerprint: str
    device: str
    settings: Settings

    def segment(
        self, path: Path, mpp: float | None, region: shapely.Geometry | None, unfinished: Path
    ) -> Segmentation:
        """Finished tiles are kept under `unfinished`, where the same work finds them again."""
        device, runtimes = self._runtimes()
        settings = replace(self.settings, with_mask=False)
        work = self.fingerprint, settings, device == "cpu", mpp, region and region.wkb
        key = hashlib.sha256(msgspec.json.encode(work)).hexdigest()[:16]
        with open_slide(path) as slide, _own_folder(unfinished / key) as folder:
            slide.calibrate(mpp)
            predictor = Predictor(self.model.card, runtimes, self.settings.tiling, folder)
            return segment_slide(slide, predictor, self.settings, region)

    def _runtimes(self) -> tuple[str, dict[str, Runtime]]:
        key = self.fingerprint, self.device, self.settings.int8
        if key not in _opened:
            close_model()
            try:
                if self.model.fingerprint() != self.fingerprint:
                    raise OutputError(self.model.folder, "the model has changed", "Start again")
                device = choose_device("cpu" if self.model.outside else self.device)
                _opened[key] = device, open_runtimes(self.model, device, int8=self.settings.int8)
            except FileError as error:  # not this slide's fault, so it stops the run
                raise HistobridgeError(str(error)) from error
        return _opened[key]


def close_model() -> None:
    _opened.clear()


@contextmanager
def _own_folder(folder: Path) -> Iterator[Path | None]:
    """None if a worker that was given up for dead is still writing there."""
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(folder))
        except OutputError:
            yield None
        else:
            yield folder
