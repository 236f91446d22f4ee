"""Telling a stream's history which of its features to add up."""

from typing import Literal

from shoal.engine.state.stream import Stream
from shoal.errors import Invalid
from shoal.formats.schema.totals import untimed
from shoal_algorithms.history.totals import Total


def follow_settings(stream: Stream) -> bool:
    """Whether anything had changed: the setting `totals`, or the features that it names."""
    schema, history = stream.schema, stream.require_model().history
    counted = untimed(stream.extras.get("totals")) if schema.rates else ()
    totals = []
    for name in stream.settings.totals:
        field = schema.spelt(name)
        per: Literal["second", "sample"] = "sample" if field in counted else "second"
        column = schema.column_of.get(field, -1)
        totals.append(Total(name, column, per if field in schema.rates else "hour"))
    changed = tuple(totals) != history.totals.totals
    history.add_up(totals)
    return changed


def check_names(stream: Stream) -> None:
    """Before the first samples, a feature may be yet to come."""
    for name in stream.settings.totals:
        if stream.stats.samples_seen and stream.schema.spelt(name) not in stream.features:
            remedy = "Read the stream for its features."
            raise Invalid(f"totals names {name!r}, which is no feature", remedy, field="totals")
