"""Learning samples: one kernel call for many models, and then Python for the few that need it."""

from collections.abc import Sequence

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.online import auto, scaling
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.feeding import feed
from shoal_algorithms.signal.clock import Ticks

Labels = list[str | None]


def learn(
    critics: Sequence[Critic],
    x: Floats,
    ticks: Ticks,
    bounds: Ints,
    out: Assignments,
    labels: Labels,
) -> tuple[list[int], dict[int, Exception]]:
    """Answer and learn x[bounds[m] : bounds[m + 1]] by the learner of each of the `critics`.

    Returns each m that may have given labels, and the error of any that is now unusable.
    """
    labelled, failed = [], {}
    for m, end in feed([critic.learner for critic in critics], x, ticks, bounds, out):
        start, stop = bounds.item(m), bounds.item(m + 1)
        try:
            _finish(critics[m], x, ticks, start, end, stop, out, labels)
        except Exception as error:
            failed[m] = error
            out.leave_unanswered(slice(start, stop))
        if any(labels[start:stop]) or critics[m].registry.names:
            labelled.append(m)
    return labelled, failed


def learn_again(critic: Critic, x: Floats, ticks: Ticks) -> None:
    """For samples whose answers have been given."""
    bounds, out = np.array([0, len(x)]), Assignments.empty(len(x))
    if error := learn([critic], x, ticks, bounds, out, [None] * len(x))[1].get(0):
        raise error


def settle(critic: Critic) -> None:
    """Pass what has happened to ids from each layer to the next."""
    registry = critic.registry
    if registry.table.rules["journalled"][0]:
        registry.drain()
    if registry.changes:
        critic.follow()


def _finish(
    critic: Critic,
    x: Floats,
    ticks: Ticks,
    start: int,
    end: int,
    stop: int,
    out: Assignments,
    labels: Labels,
) -> None:
    """Go on to `stop` after a run x[start:end]. Within a run the scale, ids and labels hold."""
    registry = critic.registry
    rules = registry.table.rules[0]
    while True:
        if rules["watchful"] and start < end:
            run = slice(start, end)
            labels[run] = critic.by_name(out, run) or critic.label(
                x[run], out.part(run), ticks["seq"][run]
            )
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
