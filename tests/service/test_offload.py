import asyncio
import threading
import time

from shoal.engine.offload import Pace


def on_the_loop(pace, rows, seconds=0.0):
    def work():
        until = time.thread_time() + seconds
        while time.thread_time() < until:
            pass
        return threading.current_thread()

    return asyncio.run(pace.run(rows, work)) is threading.current_thread()


def test_rows_leave_the_event_loop_when_they_are_many_or_were_costly():
    pace = Pace()
    assert not on_the_loop(pace, 65_000)
    assert on_the_loop(pace, 100, seconds=0.02)
    assert not on_the_loop(pace, 100)
    assert on_the_loop(pace, 100)
