"""How many threads a pass uses."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  (loads a BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fitline.passes import blas, processors
from fitline.passes.outcome import Part
from fitline.passes.threads import Threads, cores, limited


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(processors, "visible", lambda: 4)
    monkeypatch.setattr(processors, "quota", lambda: None)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = max(blas_threads())
    set_blas(4)
    yield
    set_blas(before)


def set_blas(threads):
    """As at start-up, with no thread in control of the setting."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, threads, "blas").result()


def threads_used():
    def step(index, payload):
        time.sleep(0.01)
        return 1, {threading.get_ident()}

    return len(Threads()(map(Part, range(12)), step, set.union).unwrap())


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize(("value", "expected"), [("1", 1), ("2", 2), ("3,1", 3), ("64", 4), ("0", 4), ("many", 4)])
def test_omp_num_threads(four_cores, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert cores() == expected
    assert threads_used() <= expected


def test_threadpool_limits(four_cores):
    with threadpool_limits(1):
        assert threads_used() == 1
    assert threads_used() > 1


def test_fitlines_own_hold_is_not_taken_for_the_callers(four_cores):
    with blas.single_threaded():
        assert (blas_threads(), cores()) == ({1}, 4)


def test_a_limit_bounds_passes_and_blas_and_outranks_the_environment(four_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with limited(2), limited(None):
        assert (threads_used(), blas_threads()) == (2, {2})
    assert (threads_used(), blas_threads()) == (1, {4})


def test_overlapping_limits_keep_apart_and_restore_blas(four_cores):
    entered, leave = threading.Event(), threading.Event()

    def other_fit():
        with limited(1):
            entered.set()
            leave.wait()

    other = threading.Thread(target=other_fit)
    other.start()
    entered.wait()
    unlimited = cores()
    with limited(3):
        during = cores(), blas_threads()
        leave.set()
        other.join()
        assert (unlimited, during, blas_threads()) == (4, (3, {1}), {3})
    assert blas_threads() == {4}


def test_a_library_with_a_setting_for_each_thread(four_cores, monkeypatch):
    class Library(threading.local):
        internal_api, filepath, num_threads = "mkl", "libmkl_rt.so", 4

        def set_num_threads(self, threads):
            self.num_threads = threads

    library = Library()
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    in_workers = Threads()(map(Part, range(8)), lambda *_: (1, {library.num_threads}), set.union).unwrap()
    with ThreadPoolExecutor(1) as other:
        later = blas.single_threaded()
        with blas.single_threaded():
            other.submit(later.__enter__).result()
        own = library.num_threads
        other.submit(later.__exit__, None, None, None).result()
    assert (in_workers, own) == ({1}, 4)


def test_a_quota_bounds_passes_and_blas(four_cores, monkeypatch):
    monkeypatch.setattr(processors, "quota", lambda: 2)
    with limited(None):
        assert (cores(), blas_threads()) == (2, {2})


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/job", {"pod/cpu.max": "50000 100000\n", "pod/job/cpu.max": "400000 100000\n"}, 1),
        ("4:cpu,cpuacct:/docker/abc", {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ("4:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        (None, {}, None),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, memberships, files, expected):
    if memberships:
        (tmp_path / "cgroup").write_text(memberships + "\n")
    for name, text in files.items():
        (tmp_path / "mount" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mount" / name).write_text(text)
    assert processors.quota(str(tmp_path / "cgroup"), str(tmp_path / "mount")) == expected
