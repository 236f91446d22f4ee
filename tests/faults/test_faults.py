import pytest

from tests.faults.checker import check_samples
from tests.faults.faults import KILLS, OTHERS
from tests.faults.run import draw, survive
from tests.faults.traffic import Push


def test_nothing_is_lost_or_doubled_through_every_fault(tmp_path):
    # Restarts first, so that a refit worker has time to warm up among the rest.
    restarts = ["terminate", "kill_everything", "kill_refit_worker"]
    tally = survive(tmp_path, [*dict.fromkeys([*restarts, *OTHERS, *KILLS]), "kill_redis"], seed=0)
    assert tally["samples"] and tally["critiques"] and tally["refits done"]


def test_a_seed_fixes_the_faults():
    assert list(draw(50, seed=1)) == list(draw(50, seed=1)) != list(draw(50, seed=2))
    assert sum(fault in KILLS for fault in draw(50, seed=1)) == 50


@pytest.mark.parametrize(
    ("times", "breach"),
    [([], "lost"), ([1], "in part"), ([1, 2, 1, 2], "twice"), ([1, 2, 3], "nobody sent")],
)
def test_the_checker_sees_a_breach(times, breach):
    answer = {"cluster": 0, "label": None, "distance": 0, "novel": False}
    push = Push([{"time": time, "a": 0, "b": 0, "c": 0} for time in (1, 2)], sent=1)
    push.answer = {"first_seq": 0} | {column: [value] * 2 for column, value in answer.items()}
    window = [
        {"seq": seq, "time": time, "values": [0, 0, 0]} | answer for seq, time in enumerate(times)
    ]
    with pytest.raises(AssertionError, match=breach):
        check_samples([push], window)
