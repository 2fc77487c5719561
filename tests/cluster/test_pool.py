"""The one thread pool."""

import threading
import time
import weakref
from itertools import chain

import numpy as np
import pytest

from famrisk_cli.resources import budget, parallel_map, spending, thread_spans


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_every_item_is_worked_on_once_and_comes_back_in_order(threads):
    seen = []

    def work(item):
        seen.append(item)
        return np.sort(np.arange(2000 + item))[-1]

    with spending(threads):
        for count in range(40):
            seen.clear()
            assert parallel_map(work, range(count)) == [1999 + item for item in range(count)]
            assert sorted(seen) == [*range(count)]


def test_few_items_share_the_threads_and_every_thread_works():
    everyone = threading.Barrier(6, timeout=30)

    def outer(item):
        return budget().threads, parallel_map(lambda _: everyone.wait(), range(3))

    with spending(6):
        shares, arrivals = zip(*parallel_map(outer, range(2)), strict=True)
        assert parallel_map(lambda _: budget().threads, range(9)) == [1] * 9
    assert shares == (3, 3) and sorted(np.ravel(arrivals)) == [*range(6)]


def test_a_thread_that_has_no_item_left_helps_with_anothers():
    both = threading.Barrier(2, timeout=30)

    def work(is_long):
        both.wait()
        while is_long and not budget().idle:
            time.sleep(0.001)
        return parallel_map(lambda _: both.wait(), thread_spans(10) * is_long)

    with spending(2):
        for lengths in ([True, False], [False, True]):
            assert sorted(chain(*parallel_map(work, lengths))) == [0, 1]


def test_the_first_items_error_is_raised_though_a_later_one_fails_sooner():
    failed, started = threading.Event(), []

    def work(item):
        started.append(item)
        if item == 0:
            failed.wait(30)
        failed.set()
        raise IndexError(item)

    with spending(2), pytest.raises(IndexError, match="0"):
        parallel_map(work, range(100))
    assert sorted(started) == [0, 1]


def test_it_keeps_no_item_alive_and_leaves_no_thread():
    before = threading.active_count()
    with spending(4):
        arrays = [np.zeros(3), np.zeros(3)]
        first = weakref.ref(arrays[0])
        parallel_map(len, arrays)
        del arrays
        assert first() is None
    assert threading.active_count() == before
