"""How many threads a program gets from the library, and where they may run."""

import json
import os
import sys

import pytest
from toolchains import run

CPUS = sorted(os.sched_getaffinity(0))
SETTINGS = ("TILEMMA_NUM_THREADS", "OMP_", "GOMP_", "KMP_")

# Runs its arguments as statements, and prints the masks of the threads that a product starts.
PROGRAM = """
import ctypes, json, os, sys, threading
def load():
    global shim
    shim = ctypes.CDLL(sys.argv[1])
def pin():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def multiply():
    n, before = 1024, set(os.listdir("/proc/self/task"))
    a, c = ((ctypes.c_float * n**2)() for _ in range(2))
    one = ctypes.c_float(1)
    shim.cblas_sgemm(101, 111, 111, n, n, n, one, a, n, a, n, one, c, n)
    started = set(os.listdir("/proc/self/task")) - before
    print(json.dumps([sorted(os.sched_getaffinity(int(each))) for each in started]), flush=True)
for statement in sys.argv[2:]:
    exec(statement)
"""


@pytest.fixture
def workers(build):
    def start(*statements, cpus=CPUS[:2], **settings):
        kept = {name: text for name, text in os.environ.items() if not name.startswith(SETTINGS)}
        return json.loads(
            run(
                sys.executable, "-c", PROGRAM, build / "libtilemma_blas.so", *statements,
                env=kept | settings, preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            )
        )  # fmt: skip

    return start


@pytest.fixture
def two(workers):
    if len(workers("load(); multiply()")) != 1:
        pytest.skip("needs two CPUs")
    return CPUS[:2]


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({}, 1),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": " 3,2"}, 3),
        ({"OMP_NUM_THREADS": "3", "TILEMMA_NUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "3", "TILEMMA_NUM_THREADS": ""}, 3),
        ({"OMP_NUM_THREADS": "-2", "TILEMMA_NUM_THREADS": "0"}, 1),
    ],
)
def test_the_count_and_a_mask_over_the_whole_process(workers, settings, threads):
    assert workers("load(); multiply()", cpus=CPUS[:1], **settings) == [CPUS[:1]] * (threads - 1)


def test_one_thread_is_asked_for(workers, two):
    assert workers("load(); multiply()", OMP_NUM_THREADS="1") == []


@pytest.mark.parametrize("settings", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
@pytest.mark.parametrize("order", ["{}; load()", "load(); {}"])
def test_openmp_pins_its_own_threads_alone(workers, two, order, settings):
    start = order.format("ctypes.CDLL('libgomp.so.1')")
    pinned = "assert len(os.sched_getaffinity(0)) == 1"
    assert workers(start, pinned, "multiply()", **settings) == [two]
    confined = workers(start, "multiply()", cpus=two[1:], TILEMMA_NUM_THREADS="2", **settings)
    assert confined == [two[1:]]


def test_a_pinned_thread_does_not_confine_the_workers(workers, two):
    assert workers("load(); threading.Thread(target=lambda: [pin(), multiply()]).start()") == [two]
    assert workers("load(); pin(); multiply()", TILEMMA_NUM_THREADS="2") == [two]


def test_a_process_may_narrow_itself(workers, two):
    assert workers("load(); pin(); multiply()") == []
    child = "os.wait() if os.fork() else [pin(), multiply()]"
    assert workers("load()", child, TILEMMA_NUM_THREADS="2") == [two[:1]]
