"""Episodes and usage as users see them."""

import math
from dataclasses import dataclass

import numpy as np

from shoal_algorithms.history.logs import Records
from shoal_algorithms.history.usage import Report
from shoal_algorithms.signal.clock import known


@dataclass
class Episode:
    """A stay in one regime, from its first sample to its last, or to the end of a held reading."""

    cluster: int
    label: str | None
    start_seq: int
    end_seq: int
    start: float | None
    end: float | None
    seconds: float  # as usage counts them: its last reading stands until the next sample


@dataclass
class Usage:
    """One regime in the period that begins at `start`."""

    start: float | None
    cluster: int | None  # None in a label's row
    label: str | None
    samples: int
    seconds: float
    starts: int | None  # stays that began in the period, if its episodes are still kept
    totals: dict[str, float | None]  # None where a part of the period was not added up


@dataclass
class Silence:
    """The seconds of the period that begins at `start` in which no reading stood."""

    start: float
    seconds: float


def as_episodes(joined: Records, labels: list[str | None]) -> list[Episode]:
    """Oldest first."""
    rows = joined[np.argsort(joined["start"], kind="stable")].tolist()
    return [
        Episode(
            cluster, labels[label], first, last, known(start), known(end), _lasted(start, until)
        )
        for cluster, label, first, last, start, end, until in rows
    ]


def as_usage(report: Report, part: slice = slice(None)) -> list[Usage]:
    sums, labels, names, totals = report.sums.take(part), report.labels, report.names, report.totals
    counts = sums.samples.astype(np.int64), sums.starts
    columns = sums.start, sums.cluster, sums.label, *counts, sums.seconds.round(6), sums.totals
    return [
        Usage(
            known(start),
            None if cluster < 0 else cluster,
            labels[label] or names.get(cluster),
            samples,
            seconds,
            None if math.isnan(starts) else int(starts),
            {name: _rounded(amount) for name, amount in zip(totals, amounts, strict=True)},
        )
        for start, cluster, label, samples, starts, seconds, amounts in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]


def as_silences(starts: Records, seconds: Records) -> list[Silence]:
    return list(map(Silence, starts.tolist(), seconds.round(6).tolist()))


def _lasted(start: float, until: float) -> float:
    return round(until - start, 6) if until > start else 0.0


def _rounded(amount: float) -> float | None:
    return None if math.isnan(amount) else float(f"{amount:.12g}")
