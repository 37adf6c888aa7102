"""The training loop. Its schedule fits itself to a number of steps or to a deadline."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

import torch

from histobridge.support.parallel import core_count, map_ahead
from histobridge.support.progress import progress
from histobridge.training import team
from histobridge.training.checkpoints import State
from histobridge.training.interruption import deferred_interrupt
from histobridge.training.job import Job
from histobridge.training.losses import Loss
from histobridge.training.recipe import Recipe
from histobridge.training.sampling import Sampler
from histobridge.training.stepping import Stepper

# Together, validations may look at this share of the pixels that training does.
_VALIDATION_SHARE = 0.2
_MOST_TIME_VALIDATING = 0.07
_STEPS_BEFORE_ESTIMATE = 20
_SECONDS_BETWEEN_CHECKPOINTS = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Length:
    """Training ends at whichever comes first."""

    steps: int | None
    deadline: float | None
    """On the clock of `time.monotonic`."""
    validations_to_reserve: float = 1
    """Time kept back from the deadline, in units of what one validation takes."""


@dataclass
class Verdict:
    merit: float
    dice: float | None
    f1: float | None
    noise: float = field(default=0, kw_only=True)
    """How far the merit can differ by chance."""


Result = TypeVar("Result", bound=Verdict)


class Fit(Generic[Result]):
    """The training of one of a job's networks, from its checkpoint if it has one.

    `validate` is told how many pixels it may look at.
    """

    def __init__(
        self,
        job: Job,
        name: str,
        recipe: Recipe,
        loss_of: Loss,
        validate: Callable[[float], Result],
    ) -> None:
        self._job, self._name, self._recipe, self._validate = job, name, recipe, validate
        self._stepper = Stepper(job.networks[name], recipe.optimiser, loss_of, job.device)
        self._state = State(job.networks[name], self._stepper.optimiser)
        job.checkpoints.restore(name, self._state)
        self.history = job.histories[name] = self._state.history
        self._best: Result | None = None
        self.was_asked_to_stop = False

    def run(self, sampler: Sampler, length: Length) -> None:
        """Leave the network with the weights that validated best.

        After Ctrl-C it has the best so far, and `history.done` is below 1.
        """
        history, state = self.history, self._state
        if history.done == 1:
            log.info("%s was finished by the interrupted run.", self._name)
        else:
            if history.done:
                log.info("Continuing the interrupted run after step %d.", len(history.losses))
            self._train(sampler, length)
            self._save()
        if history.done < 1:
            log.info("Stopping with the best weights so far. Ctrl-C again stops at once.")
            self._check()
        state.network.load_state_dict(state.best_weights)
        team.share_weights(state.network)

    def best(self) -> Result:
        """The validation of the weights that `run` left."""
        return self._best or self._validate(self.history.validation_pixels)

    def _train(self, sampler: Sampler, length: Length) -> None:
        history, recipe, device = self.history, self._recipe, self._job.device
        first, behind = len(history.losses), history.done
        started = saved = time.monotonic()
        in_network = in_validation = reserve = 0.0
        # With few cores, threads that make batches would only take them from the network.
        workers = min(core_count(), 8) if device.type == "cuda" else core_count() // 8
        numbers = count(first * team.size() + team.rank(), team.size())
        batches = closing(map_ahead(sampler.batch, numbers, workers))
        with deferred_interrupt() as asked, progress("Training", 1) as update, batches as stream:
            for step, batch in enumerate(stream, first + 1):
                step_started = time.monotonic()
                torch.manual_seed(self._job.card.seed + step)  # for dropout, also after resuming
                history.losses.append(self._stepper.step(batch, step, history.done))
                now = time.monotonic()
                in_network += now - step_started
                history.network_share = in_network / max(now - started - in_validation, 1e-9)

                done = step / length.steps if length.steps else 0
                if length.deadline is not None:
                    available = length.deadline - started - reserve - (now - step_started)
                    done = max(done, behind + (now - started) / max(available, 1e-9))
                elif step == first + _STEPS_BEFORE_ESTIMATE and done < 0.5:
                    seconds = (now - started) * (1 - behind) / (done - behind)
                    log.info("That will take about %.0f minute(s).", max(seconds / 55, 1))
                has_time = not length.deadline or (
                    in_validation < _MOST_TIME_VALIDATING * (now - started)
                )
                done, is_affordable, must_stop = team.agreed(min(done, 1), has_time, asked.is_set())
                is_due = _validations_due(recipe, done) > _validations_due(recipe, history.done)
                history.done = done
                update(done)
                if done == 1 or (is_due and is_affordable):
                    self._check()
                    took = time.monotonic() - now
                    in_validation += took
                    reserve = took * length.validations_to_reserve
                    stale = sum(at > history.best_step for at, _, _ in history.validations)
                    history.done = 1 if stale == recipe.patience else done
                if history.done == 1 or must_stop:
                    self.was_asked_to_stop = bool(team.agreed(asked.is_set())[0])
                    return
                if now - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                    saved = now

    def _check(self) -> None:
        """Validate the present weights, and keep them if they are the best."""
        history, recipe, step = self.history, self._recipe, len(self.history.losses)
        in_all = step / history.done * recipe.batch * recipe.patch**2
        history.validation_pixels = (
            history.validation_pixels or in_all * _VALIDATION_SHARE / recipe.validations
        )
        team.share_weights(self._state.network.eval())
        latest = self._validate(history.validation_pixels)
        history.validations.append((step, latest.dice, latest.f1))
        objects = "" if latest.f1 is None else f", object F1 {latest.f1:.3f}"
        log.info("Step %d: validation Dice %.3f%s", step, latest.dice or 0, objects)
        merit, noise = team.agreed(latest.merit, latest.noise)
        highest = history.best_merit = (
            merit if history.best_merit is None else max(merit, history.best_merit)
        )
        # Longer training gives better weights, unless validation can tell otherwise.
        if merit >= highest - noise * (recipe.patience is None):
            self._best, history.best_step = latest, step
            weights = self._state.network.state_dict()
            self._state.best_weights = {name: value.clone() for name, value in weights.items()}

    def _save(self) -> None:
        if not team.rank():
            self._job.checkpoints.save(self._name, self._state)


def _validations_due(recipe: Recipe, done: float) -> int:
    # Under a cosine schedule the best weights come late, so that is where to look.
    return int(recipe.validations * (done**4 if recipe.optimiser.schedule == "cosine" else done))
