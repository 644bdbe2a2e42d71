"""Times calls in turn, so that a change in the machine's speed reaches them all."""

import statistics
import time


def await_quiet():
    """A library's threads spin for a while after a call, and would take a core from the next."""
    for _ in range(300):
        before = time.process_time()
        time.sleep(0.001)
        if time.process_time() - before < 0.0002:
            return


def sample(call, length, clock):
    await_quiet()
    start = clock()
    call()
    first = clock() - start
    if first > 10 * length:
        return first
    count = int(length / first) + 1
    start = clock()
    for _ in range(count):
        call()
    return (clock() - start) / count


def time_in_turn(calls, threads, rounds=5, length=0.002, pick=statistics.median):
    """Each call's time in seconds, by its name: the median of the rounds, or what `pick` takes.

    One thread's own time leaves out the moments when another program had its core.
    """
    clock = time.thread_time if threads == 1 else time.perf_counter
    rows = [
        {name: sample(call, length, clock) for name, call in calls.items()} for _ in range(rounds)
    ]
    return {name: pick(row[name] for row in rows) for name in calls}
