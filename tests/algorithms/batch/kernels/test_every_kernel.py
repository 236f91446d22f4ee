import threading

import numba
import numpy as np
import pytest

from shoal_algorithms.batch.kernels.mixture import fit_mixture
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree
from shoal_algorithms.batch.kernels.summary import summarise
from shoal_algorithms.batch.kernels.ward import ward_linkage
from shoal_algorithms.errors import Refused


def em(x, **options):
    mixture = fit_mixture(x, 6, max_iter=4, restarts=2, **options)
    return mixture.means, mixture.matrices, mixture.trace


KERNELS = {
    "em": em,
    "ward": lambda x, **options: [ward_linkage(x, **options)],
    "mst": spanning_tree,
    "summary": lambda x, **options: summarise(x, 300, **options),
}


@pytest.fixture(params=KERNELS)
def run(request):
    return KERNELS[request.param]


@pytest.fixture
def tied_rows(blobs):
    return (blobs(5000, 20) / 2).round()


def test_the_number_of_threads_changes_no_bit(run, tied_rows, monkeypatch):
    results = []
    for threads in 1, 5:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(tuple(run(tied_rows)))
    np.testing.assert_equal(*results)


def test_progress_rises_on_the_callers_thread(run, tied_rows):
    told = []
    run(tied_rows, progress=lambda done: told.append((done, threading.current_thread())))
    shares, threads = zip(*told, strict=True)
    assert set(threads) == {threading.current_thread()}
    assert np.diff([0, *shares, 1]).min() > -1e-12
    assert shares[-1] > 0.5


def test_progress_cancels_by_raising(run, tied_rows):
    def cancel(done):
        if done > 0.2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run(tied_rows, progress=cancel)


def test_any_layout_of_the_input_gives_the_same_and_is_left_alone(run, tied_rows):
    x = tied_rows[:400]
    frozen = x.copy()
    frozen.flags.writeable = False
    expected = tuple(run(x))
    np.testing.assert_array_equal(x, frozen)
    for same in frozen, np.asfortranarray(x), x.astype(np.int32), x.repeat(2, axis=1)[:, ::2]:
        np.testing.assert_equal(tuple(run(same)), expected)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[0, 1], [np.nan, 2]], "NaN or infinity"),
        ([[0, 1], [-np.inf, 2]], "NaN or infinity"),
        (np.empty((0, 2)), "at least one row"),
        ([1.0, 2.0], "not shape"),
    ],
)
def test_bad_rows_are_refused(run, x, message):
    with pytest.raises(Refused, match=message):
        run(np.array(x))
