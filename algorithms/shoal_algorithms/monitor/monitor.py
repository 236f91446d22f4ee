"""The monitor: the layer of a model that keeps its baseline, its rules and its alarms."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter, itemgetter
from typing import Literal, NamedTuple, Self, get_args

import msgspec
import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.inputs import Names
from shoal_algorithms.monitor.alarms import Alarm, Kind
from shoal_algorithms.monitor.baseline import Baseline, Source
from shoal_algorithms.monitor.judge import Judge, SavedJudge
from shoal_algorithms.monitor.rules import Watch, column_of
from shoal_algorithms.monitor.sampler import Sampler
from shoal_algorithms.online.answers import Answers
from shoal_algorithms.settings import Rule
from shoal_algorithms.signal.clock import Clock, Ticks, known

MAX_ALARMS = 1000  # the latest are kept, and those that are on
MAX_ACCEPTED = 200  # each is saved with the model
MAX_EVENTS = 10_000  # waiting to be taken

_AWAITED_VALUES = 2**17  # saved with the model until `baseline_after` is reached
_NEARLY = 0.95  # of that time, as a sensor's clock may be ahead

Scores = tuple[Floats, Bools] | tuple[None, None]


class MonitorEvent(NamedTuple):
    kind: Literal["regime", "alarm", "alarm_end", "baseline"]
    seq: int  # the latest sample when it was noticed
    time: float | None  # when it happened
    cluster: int | None = None  # of a change of regime, with the one before and where it began
    former: int | None = None
    start_seq: int | None = None
    alarm: Alarm | None = None
    notify: bool = True  # not of an alarm that was over before it was found


class SavedMonitor(msgspec.Struct):
    sampler: Sampler | None
    judge: SavedJudge | None
    rules: list[tuple[str, bytes]]
    open: list[Alarm]
    ended: list[Alarm]
    raised: int
    taken: int


class Monitor:
    """All of its state follows from the samples, their times and their labels."""

    clock: Clock  # which has ticked for each sample before `update` gets it

    def __init__(
        self, n_features: int, samples: float = math.inf, seconds: float = math.inf
    ) -> None:
        """Its first samples become the baseline once they are so many, or have lasted so long.

        It is ready once it has been configured.
        """
        self.n_features = n_features
        self.judge: Judge | None = None
        self.ended: deque[Alarm] = deque(maxlen=MAX_ALARMS)
        self.raised = self.taken = 0  # alarms ever, and as of the last `take_ended`
        self.events: deque[MonitorEvent] = deque(maxlen=MAX_EVENTS)
        self.open: dict[str, Alarm] = {}  # as they started, by kind or rule
        self.sensitivity = 1.0
        self._watches: list[Watch] = []
        self._names: Names | None = None
        self._awaited = samples, seconds
        awaits = min(samples, seconds) < math.inf
        self._sampler = Sampler(n_features, _AWAITED_VALUES) if awaits else None

    def configure(self, sensitivity: float, rules: Sequence[Rule], clock: Clock) -> Self:
        """The alarm of a rule that has gone ends."""
        self.sensitivity, self.clock = sensitivity, clock
        if self.judge:
            self.judge.configure(sensitivity, clock.hold or 0.0)
        watches = {watch.rule: watch for watch in self._watches}
        for watch in self._watches:
            if watch.rule not in rules and watch.key in self.open:
                self._end_now(watch.key)
        self._watches = [watches.get(rule) or Watch(rule) for rule in dict.fromkeys(rules)]
        self.name_features(self._names)
        return self

    def name_features(self, names: Names | None) -> None:
        """Rules go by these."""
        self._names = names
        for watch in self._watches:
            watch.column = column_of(watch.rule, names, self.n_features)

    @property
    def idle(self) -> bool:
        """Whether it has nothing to do with samples, so that `update` need not be called."""
        return not (self.judge or self._watches or self._sampler)

    @property
    def _latest(self) -> int:
        return self.clock.seq - 1

    @property
    def score(self) -> float | None:
        """Of the latest sample that was judged."""
        score = self.judge.score if self.judge else math.nan
        return None if math.isnan(score) else score

    @property
    def alarm(self) -> Kind | None:
        """The most urgent kind that is on."""
        if not self.open:
            return None
        return min((alarm.kind for alarm in self.open.values()), key=get_args(Kind).index)

    # Samples

    def update(self, x: Floats, ticks: Ticks, answers: Answers | None = None) -> Scores:
        """Take the next samples. With a baseline or rules, returns each one's score and alarm."""
        start = self._collect(self._sampler, x, ticks) if self._sampler else 0
        if not (self.judge or self._watches):
            return None, None
        scores, alarms, changes = np.full(len(x), np.nan), np.zeros(len(x), np.bool_), []
        if self.judge:
            changes = self.judge.judge(x[start:], ticks[start:], scores[start:], alarms[start:])
        for watch in self._watches:
            changes += watch.follow(x, answers, ticks, alarms)
        for seq, alarm in sorted(changes, key=itemgetter(0)):
            self._apply(seq, alarm)
        return scores, alarms

    def predict(self, x: Floats, answers: Answers) -> Scores:
        """Judge x as a run of its own, in which a score over 1 is an alarm at once."""
        if not (self.judge or self._watches):
            return None, None
        rules, clock = [watch.rule for watch in self._watches], Clock()
        fresh = Monitor(self.n_features).configure(self.sensitivity, rules, clock)
        fresh.name_features(self._names)
        fresh.judge = self.judge and self.judge.restarted()
        scores, alarms = fresh.update(x, clock.read(np.full(len(x), np.nan)), answers)
        assert scores is not None and alarms is not None
        return scores, alarms | (scores > 1)

    def take_events(self) -> list[MonitorEvent]:
        """Changes of regime, alarms and new baselines since the last call. They are not saved."""
        events = sorted(self.events, key=attrgetter("seq"))
        self.events.clear()
        return events

    # The baseline

    def _collect(self, sampler: Sampler, x: Floats, ticks: Ticks) -> int:
        """Keep samples for the awaited baseline, and make it when due. Returns how many it took."""
        taken, complete = sampler.add_until(x, ticks, *self._awaited)
        if complete:
            last = self._latest - len(x) + taken
            source = sampler.source(last + 1 - sampler.count, last)
            self.begin(sampler.fit(), source).follow_on(last, sampler.end)
            self.events.append(MonitorEvent("baseline", last, known(sampler.end)))
        return taken

    def may_fit(self, rows: int, now: float) -> bool:
        """Whether so many more samples, of times up to `now`, may complete the awaited baseline."""
        if (sampler := self._sampler) is None:
            return False
        samples, seconds = self._awaited
        passed = sampler.seconds + abs(now - sampler.end)
        return sampler.count + rows >= samples or passed > _NEARLY * seconds

    def begin(self, baseline: Baseline, source: Source, accepted: Sequence[Alarm] = ()) -> Judge:
        """Judge the next samples by this baseline. What is `accepted` was none of our alarms."""
        judge = Judge(baseline, source)
        judge.accepted = [replace(alarm, id=0) for alarm in accepted]
        return self._use(judge)

    def _use(self, judge: Judge) -> Judge:
        self.judge, self._sampler = judge.configure(self.sensitivity, self.clock.hold or 0.0), None
        judge.follow_on(self._latest, self.clock.time)
        return judge

    def remove_baseline(self) -> None:
        """Its alarms that are on end."""
        for key in [key for key, alarm in self.open.items() if alarm.kind != "rule"]:
            self._end_now(key)
        self.judge = self._sampler = None
        self._note_baseline()

    def take_over(self, tried: "Monitor") -> None:
        """Go on with the baseline of a trial that has judged up to the latest sample.

        Its alarms take the place of those that earlier baselines raised on the same samples.
        """
        assert tried.judge is not None
        self.remove_baseline()
        self._use(tried.judge)
        kept = (each for each in self.ended if not self.supersedes(each.kind, each.start_seq))
        self.ended = deque(kept, MAX_ALARMS)
        for alarm in tried.alarms():
            over = alarm.end_seq is not None
            self._start(replace(alarm, end_seq=None, end=None), self._latest, not over)
            if over:
                self._end(alarm, self._latest, notify=False)

    def supersedes(self, kind: Kind, start_seq: int) -> bool:
        """Whether the baseline has judged anew the samples of an alarm from before it was set."""
        last = self.judge.source.to_seq if self.judge else None
        return kind != "rule" and last is not None and start_seq > last

    def take_baseline_of(self, other: "Monitor") -> None:
        if judge := other.judge:
            source = replace(judge.source, from_seq=None, to_seq=None)
            self.begin(judge.baseline, source, judge.accepted)

    def _note_baseline(self) -> None:
        self.events.append(MonitorEvent("baseline", self._latest, known(self.clock.time)))

    # Alarms

    def open_alarms(self) -> list[Alarm]:
        return [self._explained(alarm) for alarm in self.open.values()]

    def alarms(self) -> list[Alarm]:
        """The latest that have ended and those that are on, oldest first."""
        accepted = self.accepted_ids()
        ended = (replace(each, accepted=each.id in accepted) for each in self.ended)
        return sorted([*ended, *self.open_alarms()], key=attrgetter("start_seq", "id"))

    def take_ended(self) -> list[Alarm]:
        """Remove and return those that have ended, for a store to keep."""
        ended, self.taken = list(self.ended), self.raised
        self.ended.clear()
        return ended

    def accepted_ids(self) -> set[int]:
        return {alarm.id for alarm in self.judge.accepted} - {0} if self.judge else set()

    def fall_silent(self, seconds: float) -> None:
        """Raise a `silent` alarm after this long without a sample. The next sample ends it."""
        if self.judge and "silent" not in self.open:
            self._start(self.judge.fall_silent(seconds), self._latest)

    def accept(self, alarm: Alarm, quiet: float = 0) -> Alarm:
        """Make what this alarm saw normal, and end it. No sample has come for `quiet` seconds."""
        if alarm.kind == "rule":
            raise Refused("a rule's alarm cannot be accepted; change `rules` instead")
        if self.judge is None:
            raise Refused("there is no baseline for the alarm to join; set one first")
        if alarm.id not in self.accepted_ids():
            if len(self.judge.accepted) >= MAX_ACCEPTED:
                raise Refused(
                    f"this baseline has accepted {MAX_ACCEPTED} alarms already; set a new one "
                    "from a span that shows all that is normal"
                )
            if alarm.end_seq is None:
                alarm = self._end_now(alarm.kind, quiet if alarm.kind == "silent" else 0)
                self.judge.reset(alarm.kind)
            self.judge.allow([*self.judge.accepted, replace(alarm, readings=(), accepted=False)])
            self._note_baseline()
        return replace(alarm, accepted=True)

    def take_back(self, alarm: Alarm) -> Alarm:
        """Undo `accept`, from the next sample on."""
        accepted = self.judge.accepted if self.judge else []
        for own in (each for each in accepted if each.id == alarm.id):
            if own.accepted:  # an upgrade marks those that cannot be told from the baseline
                raise Refused("this alarm is part of the baseline itself; set a new baseline")
            assert self.judge is not None
            self.judge.allow([each for each in accepted if each is not own])
            self._note_baseline()
        return replace(alarm, accepted=False)

    def _explained(self, alarm: Alarm) -> Alarm:
        if alarm.rule:
            return next(each for each in self._watches if each.key == alarm.key).explain(alarm)
        assert self.judge is not None
        return self.judge.explain(alarm)

    def _apply(self, seq: int, alarm: Alarm) -> None:
        if alarm.key not in self.open:  # a silence may be found when it is already over
            self._start(replace(alarm, end_seq=None, end=None), seq)
        if alarm.end_seq is not None:
            self._end(alarm, seq)

    def _start(self, alarm: Alarm, seq: int, notify: bool = True) -> None:
        self.raised += 1
        self.open[alarm.key] = alarm = replace(alarm, id=self.raised)
        self.events.append(MonitorEvent("alarm", seq, alarm.start, alarm=alarm, notify=notify))

    def _end(self, alarm: Alarm, seq: int, notify: bool = True) -> Alarm:
        begun = self.open.pop(alarm.key)
        alarm = replace(
            alarm,
            id=begun.id,
            start_seq=begun.start_seq,
            start=begun.start,
            peak=max(alarm.peak, begun.peak),
            readings=alarm.readings or begun.readings,
        )
        self.ended.append(alarm)
        self.events.append(MonitorEvent("alarm_end", seq, alarm.end, alarm=alarm, notify=notify))
        return alarm

    def _end_now(self, key: str, quiet: float = 0) -> Alarm:
        """At the latest sample, or so many seconds after it."""
        seq, time = self._latest, known(self.clock.time + quiet)
        return self._end(replace(self._explained(self.open[key]), end_seq=seq, end=time), seq)

    # Copies

    def select_features(self, columns: Ints) -> None:
        """Keep these columns; -1 stands for a new one, which is not judged."""
        for watch in self._watches:
            if watch.column >= 0 and watch.column not in columns and watch.key in self.open:
                self._end_now(watch.key)
                watch.states[:] = 0
        self.n_features = len(columns)
        self.open = {key: alarm.select_features(columns) for key, alarm in self.open.items()}
        self.ended = deque((alarm.select_features(columns) for alarm in self.ended), MAX_ALARMS)
        self.judge = self.judge and self.judge.select_features(columns)
        self._sampler = self._sampler and self._sampler.select_features(columns)

    def to_bytes(self) -> bytes:
        judge = self.judge.save() if self.judge else None
        rules = [(each.rule.model_dump_json(), each.states.tobytes()) for each in self._watches]
        alarms = list(self.open.values()), list(self.ended), self.raised, self.taken
        saved = SavedMonitor(self._sampler, judge, rules, *alarms)
        return msgspec.msgpack.encode(saved)

    def load(self, data: bytes | memoryview) -> Self:
        """Take the state that `to_bytes` gave. Raises ValueError for anything else."""
        saved = _decode(data)
        self._sampler = saved.sampler
        self.judge = Judge.load(saved.judge, self.n_features) if saved.judge else None
        self._watches = [
            Watch(Rule.model_validate_json(rule), state) for rule, state in saved.rules
        ]
        self.open = {alarm.key: alarm for alarm in saved.open}
        self.raised, self.taken = saved.raised, saved.taken
        self.ended.extend(saved.ended)
        return self


_decode = msgspec.msgpack.Decoder(SavedMonitor).decode
