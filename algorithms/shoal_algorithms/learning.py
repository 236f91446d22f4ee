"""Learning samples: one kernel call for many models, and then Python for the few that need it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.history.timeline import own_labels
from shoal_algorithms.online import auto, scaling
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.feeding import feed
from shoal_algorithms.signal.clock import Ticks

Labels = list[str | None]


class Block(NamedTuple):
    """Samples, and the columns that are filled with their answers."""

    x: Floats
    ticks: Ticks
    out: Assignments
    labels: Labels
    own_labels: Labels  # those that were not the name of their cluster at the time

    @classmethod
    def of(cls, x: Floats, ticks: Ticks) -> "Block":
        return cls(x, ticks, Assignments.empty(len(x)), [None] * len(x), [None] * len(x))


def learn(critics: Sequence[Critic], block: Block, bounds: Ints) -> dict[int, Exception | None]:
    """Answer and learn rows bounds[m] to bounds[m + 1] by the learner of each of the `critics`.

    Returns each m that needed Python, with the error that has left it unusable, or None.
    """
    errors: dict[int, Exception | None] = {}
    learners = [critic.learner for critic in critics]
    for m, end in feed(learners, block.x, block.ticks, bounds, block.out):
        start, stop, errors[m] = bounds.item(m), bounds.item(m + 1), None
        try:
            _finish(critics[m], block, start, end, stop)
        except Exception as error:
            errors[m] = error
            block.out.leave_unanswered(slice(start, stop))
    return errors


def learn_again(critic: Critic, x: Floats, ticks: Ticks) -> None:
    """For samples whose answers have been given."""
    if error := learn([critic], Block.of(x, ticks), np.array([0, len(x)])).get(0):
        raise error


def settle(critic: Critic) -> None:
    """Pass what has happened to ids from each layer to the next."""
    registry = critic.registry
    if registry.table.rules["journalled"][0]:
        registry.drain()
    if registry.changes:
        critic.follow()


def _finish(critic: Critic, block: Block, start: int, end: int, stop: int) -> None:
    """Go on to `stop` after a run x[start:end]. Within a run the scale, ids and labels hold."""
    x, ticks, out, registry = block.x, block.ticks, block.out, critic.registry
    rules = registry.table.rules[0]
    while True:
        if rules["watchful"] and start < end:
            _label(critic, block, slice(start, end))
        settle(critic)
        if end == stop:
            return
        start = end
        if rules["waiting"]:
            rules["waiting"], seen = False, registry.seen
            end = critic.learner.resume(ticks, start, out)
            scaling.keep_samples(registry.table, x[start:end], seen)
            continue
        if registry.seen >= rules["until"]:
            _take_scheduled_steps(critic, x[start : start + 1])
        registry.make_room()
        stopped = feed([critic.learner], x, ticks, np.array([start, stop]), out)
        end = stopped[0][1] if stopped else stop


def _label(critic: Critic, block: Block, run: slice) -> None:
    labels = critic.by_name(block.out, run)
    if labels is None:
        out = block.out.part(run)
        labels = critic.label(block.x[run], out, block.ticks["seq"][run])
        block.own_labels[run] = own_labels(out.cluster, labels, critic.registry.names)
    block.labels[run] = labels


def _take_scheduled_steps(critic: Critic, upcoming: Floats) -> None:
    """Those that are due before a sample (1, d), and note when the next ones are.

    They go by the count of samples alone, so not by how these are cut into blocks.
    """
    registry, seen = critic.registry, critic.registry.seen
    until = scaling.next_rescale(registry.table, seen + 1)
    if critic.learner.settings.algorithm == "auto":
        until = min(until, auto.next_choice(seen))
        if seen and auto.next_choice(seen - 1) == seen:
            critic.learner = auto.choose(critic.learner)
    registry.table = scaling.ready_reservoir(registry.table, until)
    if scaling.next_rescale(registry.table, seen) == seen:
        scaling.keep_samples(registry.table, upcoming, seen)
        critic.learner.rescale()
        registry.drain()
        critic.follow()
    registry.table.rules["until"] = until
