"""Arrays that kernels take by one pointer."""

import copy
import pickle

import numba
import numpy as np
import pytest

from shoal_algorithms.native import Many, Native, address_of, call_at
from shoal_algorithms.online.table import Records


class Pair(Native):
    source: Records
    target: Records


@pytest.fixture(scope="module")
def add_up():
    @numba.njit
    def add_up(pairs, count):
        for m in range(count):
            pairs[m].target[0] = pairs[m].source[1:, 2].sum()

    return lambda *pairs: add_up(Many(pairs), len(pairs))


def pair(rows):
    return Pair(np.arange(rows * 3.0).reshape(rows, 3), np.zeros(1))


def test_a_kernel_works_on_the_arrays_of_each_native_and_of_no_earlier_one(add_up):
    first = pair(2)
    add_up(first)
    others = first._replace(source=pair(3).source, target=np.zeros(1)), copy.deepcopy(first)
    others[1].source[1, 2] = 7
    add_up(*others)
    assert [each.target[0] for each in (first, *others)] == [5, 13, 7]


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_outlives_its_original(add_up, twin):
    first = pair(3)
    add_up(first)
    second = twin(first)
    assert second.address != first.address
    del first
    second.source[1, 2] = 0
    add_up(second)
    assert second.target[0] == 8


def test_a_thread_that_is_late_to_describe_a_native_leaves_the_address_valid():
    one = pair(2)
    address = one.address
    assert Native.address.func(one) == address


def test_a_call_by_address_refuses_an_array_that_it_would_misread():
    last = numba.njit(lambda values: values[-1])
    address = address_of(last, numba.int64(numba.int64[::1]))
    call = numba.njit(lambda at, values: call_at(at, values))
    assert call(address, np.arange(6)) == 5
    with pytest.raises(TypeError, match="C-ordered"):
        call(address, np.arange(6)[::2])


@pytest.mark.parametrize("source", [np.zeros((2, 3), "f4"), np.zeros(3), np.zeros((2, 6))[:, ::2]])
def test_an_array_of_another_type_never_reaches_a_kernel(add_up, source):
    add_up(pair(2))
    with pytest.raises(TypeError, match="C-ordered"):
        add_up(Pair(source, np.zeros(1)))
