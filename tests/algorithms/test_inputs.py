"""Frames, dates and scikit-learn's habits give the right answer or a clear refusal."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from shoal_algorithms import Model
from shoal_algorithms.batch.methods.ward import Ward
from shoal_algorithms.batch.refit import refit
from shoal_algorithms.errors import Refused
from shoal_algorithms.model import Critique

STATE = np.arange(200) // 50 % 2
NOISE = np.random.default_rng(0).normal(size=(200, 2))
FRAME = pd.DataFrame(np.array([[20, 1400], [60, 300]])[STATE] + NOISE, columns=["temp", "rpm"])
SWAPPED = FRAME[["rpm", "temp"]]
DATES = pd.date_range("2024-01-01", periods=200, freq="min")
SECONDS = 1704067200 + 60.0 * np.arange(200)


def fitted(x=FRAME, *second, **times):
    model = Model(algorithm="kmeans", k=2, half_life="1h" if second or times else None)
    model.partial_fit(x, *second, **times)
    return model


@pytest.mark.parametrize(
    "table",
    [SWAPPED, SWAPPED.convert_dtypes(), pa.table(SWAPPED), SWAPPED.to_records(index=False)],
    ids=lambda table: type(table).__name__,
)
def test_columns_are_matched_by_name_even_after_saving(table):
    model, twin = Model.from_bytes(fitted().to_bytes()), fitted()
    assert model.feature_names == ("temp", "rpm")
    x = FRAME.to_numpy()
    assert np.array_equal(model.predict(table).distance, twin.predict(x).distance)
    assert refit(table, Ward(k=2), model).report.live.adjusted_rand == 1
    assert model.review(table) == twin.review(x)
    assert model.adopt(table, STATE).agreement == twin.adopt(x, STATE).agreement == 1
    assert np.array_equal(model.partial_fit(table).distance, twin.partial_fit(x).distance)


def test_a_critiques_row_is_matched_by_name():
    model = fitted()
    model.critique([Critique(SWAPPED.iloc[0], label="idle")])
    assert model.predict(FRAME[:1]).label == ["idle"]


def test_numbered_columns_are_places():
    model = fitted(pd.DataFrame(FRAME.to_numpy()))
    assert model.feature_names is None
    swapped = pd.DataFrame(FRAME.to_numpy())[[1, 0]]
    assert np.array_equal(model.predict(swapped).distance, model.predict(FRAME).distance)


def test_names_follow_a_choice_of_features():
    model = fitted()
    model.select_features([1])
    assert model.feature_names == ("rpm",)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (FRAME.rename(columns={"rpm": "RPM"}), "lacks 'rpm'"),
        (FRAME.assign(flow=1), "no feature 'flow'"),
        (FRAME[["temp", "temp"]], "same name"),
        (FRAME.assign(rpm=DATES), "'rpm' holds times"),
        (FRAME.assign(rpm="high"), "'rpm' must hold numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, cause):
    model = fitted()
    saved = model.to_bytes()
    with pytest.raises(Refused, match=cause):
        model.partial_fit(table)
    assert model.to_bytes() == saved


@pytest.mark.parametrize(
    "times",
    [
        SECONDS,
        DATES,
        DATES.tz_localize(UTC).tz_convert("Asia/Tokyo"),
        pd.Series(DATES.tz_localize(UTC)),
        DATES.to_numpy("M8[m]"),
        [datetime.fromtimestamp(second, UTC) for second in SECONDS],
        list(DATES),
    ],
    ids=lambda times: type(times).__name__,
)
def test_dates_are_seconds(times):
    expected = fitted(times=SECONDS).to_bytes()
    assert fitted(times=times).to_bytes() == fitted(FRAME, times).to_bytes() == expected


def test_a_frames_dates_are_its_times():
    assert fitted(FRAME.set_index(DATES), None).to_bytes() == fitted(times=SECONDS).to_bytes()


@pytest.mark.parametrize(
    "y", [STATE, np.sort(STATE), 1.0 * STATE, STATE > 0, STATE.astype(str), NOISE[:, 0]]
)
def test_labels_are_not_taken_for_times(y):
    with pytest.raises(Refused, match="looks like labels"):
        fitted(FRAME, y)


@pytest.mark.parametrize(
    "times",
    [np.arange(200), np.arange(200) + 3 * NOISE[:, 0], np.full(200, 60), 10 * np.sort(STATE)],
)
def test_times_may_still_come_second(times):
    assert fitted(FRAME, times).to_bytes() == fitted(times=times).to_bytes()


def test_answers_become_a_frame():
    answers = fitted().predict(FRAME)
    frame = answers.to_frame(DATES)
    assert frame.index.equals(DATES)
    assert frame["cluster"].tolist() == answers.cluster.tolist()
    assert {"distance", "novel", "label"} < set(frame)
