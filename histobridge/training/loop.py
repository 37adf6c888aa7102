"""The training loop of one network, with checkpoints from which it continues."""

from __future__ import annotations

import logging
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from histobridge.errors import InputError, InUseError
from histobridge.models.card import NetworkCard
from histobridge.models.networks import Network
from histobridge.support.files import write_bytes
from histobridge.support.parallel import core_count, map_ahead
from histobridge.support.progress import progress
from histobridge.training import distributed
from histobridge.training.augmentation import Pair
from histobridge.training.losses import Loss
from histobridge.training.optimiser import Stepper
from histobridge.training.patches import Sampler
from histobridge.training.recipe import Recipe, Request

# Together, validations may look at this share of the pixels that training does.
_VALIDATION_SHARE = 0.2
# And each search for undrawn objects at this share.
_SEARCH_SHARE = 0.08
# What a network finds in its first steps tells nothing.
_STEPS_BEFORE_SEARCH, _LATEST_FIRST_SEARCH = 150, 0.5
_MOST_TIME_VALIDATING = 0.07
_STEPS_BEFORE_ESTIMATE = _STEPS_BETWEEN_WAITS = 20
_SECONDS_BETWEEN_CHECKPOINTS = 60

log = logging.getLogger(__name__)


@dataclass
class Quality:
    score: float
    dice: float | None
    f1: float | None
    noise: float = field(default=0, kw_only=True)
    """How far the score can differ by chance."""


Weights = dict[str, torch.Tensor]


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    validations: list[tuple[int, float | None, float | None]] = field(default_factory=list)
    """Step, mean Dice and mean object F1."""
    best_step: int = 0
    best_score: float | None = None
    done: float = 0
    """The completed share of the schedule."""
    validation_pixels: float = 0
    network_share: float = 0
    """The share of the steps' time that was spent in the network."""
    searched_at: float = 0
    search_pixels: float = 0
    undrawn: int = 0
    """How many objects the last search found that nobody drew, if the slides are not complete."""


@dataclass(frozen=True)
class Lesson:
    sampler: Sampler
    loss_of: Loss
    until: float = 1
    """The share of the schedule after which `revise` gives the next one."""
    revise: Callable[[], Lesson] | None = None
    """It may look at the network, and must give the same lesson for the same weights."""


@dataclass
class Learner:
    """A network, with where its first weights came from and how its training has gone."""

    name: str
    network: Network
    card: NetworkCard
    origin: str
    history: History = field(default_factory=History)
    was_asked_to_stop: bool = False


class Loop[Result: Quality]:
    """`validate` is told how many pixels it may look at."""

    def __init__(
        self,
        learner: Learner,
        request: Request,
        recipe: Recipe,
        validate: Callable[[float], Result],
        checkpoints: Path,
    ) -> None:
        self._learner, self._recipe, self._validate = learner, recipe, validate
        self._seed, self._device = request.seed, torch.device(request.device)
        self._checkpoint = checkpoints / f"{learner.name}.safetensors"
        self._best: Result | None = None
        self._best_weights: Weights = {}
        self._revised_with: Weights = {}

    def run(self, lesson: Lesson, steps: int | None, end: float | None, spare: int = 1) -> None:
        """Train for `steps`, or until only the time of `spare` validations is left before `end`.

        `end` is on the clock of `time.monotonic`. The network is left with the weights that
        validated best. After Ctrl-C those are the best so far, and its history's `done` is below 1.
        """
        learner, self._lesson = self._learner, lesson
        stepper = Stepper(learner.network, self._recipe, lesson.loss_of, self._device)
        if self._checkpoint.exists():
            self._restore(stepper)
        if learner.history.done == 1:
            log.info("%s was finished by the interrupted run.", learner.name)
        else:
            if made := len(learner.history.losses):
                log.info("Continuing the interrupted run after step %d.", made)
            with closing(stepper):
                self._train(stepper, steps, end, spare)
            self._save(stepper.optimiser)
        if learner.history.done < 1:
            log.info("Stopping with the best weights so far. Ctrl-C again stops at once.")
            self._check()
        learner.network.load_state_dict(self._best_weights)
        distributed.share_weights(learner.network)

    def best(self) -> Result:
        """The validation of the weights that `run` left."""
        return self._best or self._validate(self._learner.history.validation_pixels)

    def _train(self, stepper: Stepper, steps: int | None, end: float | None, spare: int) -> None:
        history, recipe = self._learner.history, self._recipe
        first, done_before = len(history.losses), history.done
        started = saved = time.monotonic()
        in_network = in_validation = reserve = 0.0
        batches = closing(self._batches(first))
        with _deferred_interrupt() as asked, progress("Training", 1) as update, batches as stream:
            for step, batch in enumerate(stream, first + 1):
                step_started = time.monotonic()
                torch.manual_seed(self._seed + step)  # for dropout, also after resuming
                stepper.step(batch, step, history.done)
                if step % _STEPS_BETWEEN_WAITS == 0:
                    history.losses += stepper.take_losses()
                now = time.monotonic()
                in_network += now - step_started
                history.network_share = in_network / max(now - started - in_validation, 1e-9)

                done = step / steps if steps else 0
                if end is not None:
                    available = end - started - reserve - (now - step_started)
                    done = max(done, done_before + (now - started) / max(available, 1e-9))
                elif step == first + _STEPS_BEFORE_ESTIMATE and done < 0.5:
                    seconds = (now - started) * (1 - done_before) / (done - done_before)
                    log.info("That will take about %.0f minute(s).", max(seconds / 55, 1))
                has_time = not end or (in_validation < _MOST_TIME_VALIDATING * (now - started))
                done, is_affordable, must_stop = distributed.broadcast(
                    min(done, 1), has_time, asked.is_set()
                )
                is_due = _validations_due(recipe, done) > _validations_due(recipe, history.done)
                history.done = done
                update(done)
                must_save = now - saved > _SECONDS_BETWEEN_CHECKPOINTS
                if done == 1 or is_due or must_stop or must_save:
                    history.losses += stepper.take_losses()
                if done == 1 or (is_due and is_affordable):
                    self._check()
                    took = time.monotonic() - now
                    in_validation += took
                    reserve = took * spare
                    stale = sum(at > history.best_step for at, _, _ in history.validations)
                    history.done = 1 if stale == recipe.patience else done
                is_ready = step >= _STEPS_BEFORE_SEARCH or done >= _LATEST_FIRST_SEARCH
                if self._lesson.until <= history.done < 1 and is_ready:
                    history.searched_at = done
                    seen = step / done * recipe.batch * recipe.patch**2
                    history.search_pixels = history.search_pixels or seen * _SEARCH_SHARE
                    distributed.share_weights(self._learner.network)
                    self._revise(stepper)
                if history.done == 1 or must_stop:
                    (is_asked,) = distributed.broadcast(asked.is_set())
                    self._learner.was_asked_to_stop = bool(is_asked)
                    return
                if must_save:
                    with suppress(InUseError):  # as by a backup program; the next one will do
                        self._save(stepper.optimiser)
                    saved = now

    def _batches(self, made: int) -> Generator[list[Pair]]:
        """Those that were made ahead are dropped when the lesson changes."""
        # With few cores, threads that make batches would only take them from the network.
        workers = min(core_count() - 1, 8) if self._device.type == "cuda" else core_count() // 8
        while True:
            lesson, size = self._lesson, distributed.size()
            numbers = count(made * size + distributed.rank(), size)
            with closing(map_ahead(lesson.sampler.batch, numbers, workers)) as batches:
                while self._lesson is lesson:
                    yield next(batches)
                    made += 1

    def _revise(self, stepper: Stepper) -> None:
        assert self._lesson.revise
        self._revised_with = _copied(self._learner.network)
        self._lesson = self._lesson.revise()
        stepper.use(self._lesson.loss_of)

    def _check(self) -> None:
        """Validate the present weights, and keep them if they are the best."""
        network, history, recipe = self._learner.network.eval(), self._learner.history, self._recipe
        step = len(history.losses)
        in_all = step / history.done * recipe.batch * recipe.patch**2
        history.validation_pixels = (
            history.validation_pixels or in_all * _VALIDATION_SHARE / recipe.validations
        )
        latest = self._validate(history.validation_pixels)
        history.validations.append((step, latest.dice, latest.f1))
        objects = "" if latest.f1 is None else f", object F1 {latest.f1:.3f}"
        log.info("Step %d: validation Dice %.3f%s", step, latest.dice or 0, objects)
        score, noise = distributed.broadcast(latest.score, latest.noise)
        highest = history.best_score = (
            score if history.best_score is None else max(score, history.best_score)
        )
        # Later weights are usually better, so they win unless they score clearly worse.
        if score >= highest - noise * (recipe.patience is None):
            self._best, history.best_step = latest, step
            self._best_weights = _copied(network)

    def _save(self, optimiser: torch.optim.Optimizer) -> None:
        if distributed.rank():
            return
        tables = {"network": self._learner.network.state_dict(), "best": self._best_weights}
        tables["revised"] = self._revised_with
        tables |= {f"optimiser.{n}": each for n, each in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{table}.{key}": value.cpu().contiguous()
            for table, values in tables.items()
            for key, value in values.items()
        }
        history = msgspec.json.encode(self._learner.history).decode()
        write_bytes(self._checkpoint, save(tensors, {"history": history}))

    def _restore(self, stepper: Stepper) -> None:
        optimiser = stepper.optimiser
        tables: dict[str, Weights] = {"network": {}, "best": self._best_weights, "optimiser": {}}
        tables["revised"] = {}
        try:
            with safe_open(self._checkpoint, "pt") as file:
                history = msgspec.json.decode(file.metadata()["history"], type=History)
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    table, _, rest = key.partition(".")
                    tables[table][rest] = file.get_tensor(key).clone()
        except (SafetensorError, msgspec.DecodeError) as error:
            raise InputError(self._checkpoint, "this checkpoint is damaged", "Delete it") from error
        self._learner.history = history
        if tables["revised"]:
            self._learner.network.load_state_dict(tables["revised"])
            self._revise(stepper)
        self._learner.network.load_state_dict(tables["network"])
        parameters = [p for group in optimiser.param_groups for p in group["params"]]
        stored = optimiser.state_dict()
        for key, value in tables["optimiser"].items():
            number, _, moment = key.partition(".")
            # A fused optimiser needs each moment to have the memory layout of its parameter.
            if value.ndim:
                value = torch.empty_like(parameters[int(number)]).copy_(value)
            stored["state"].setdefault(int(number), {})[moment] = value
        optimiser.load_state_dict(stored)


def _copied(network: Network) -> Weights:
    return {key: each.clone() for key, each in network.state_dict().items()}


def _validations_due(recipe: Recipe, done: float) -> int:
    # Under a cosine schedule the best weights come late, so most validations do too.
    return int(recipe.validations * (done**4 if recipe.optimiser.schedule == "cosine" else done))


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The event is set by the first Ctrl-C or SIGTERM. A second Ctrl-C interrupts at once."""
    asked = threading.Event()

    def note(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {number: signal.signal(number, note) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
