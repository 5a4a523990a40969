"""What the wait sampler costs. docs/performance.md explains each row."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import LOAD, MIB, Bench, Profd, profd, running

CPUS = os.cpu_count() or 1
LIMIT_PERCENT = 0.2
OFF = "waits.frequency=0"
SETTLING = 10  # Seconds in which the binaries of every idle process are read.
RUNS = 5
SEGMENT_SECONDS = 15 * 60 / 8  # At the default buffer.max_age.
DAY = 24 * 3600


@contextmanager
def pool(bench: Bench, scene: str, size: int) -> Iterator[None]:
    log = bench.work / f"{scene}.log"
    with running([bench.workload("wait_pool"), scene, str(size)], log) as process:
        while b"ready" not in log.read_bytes() and process.poll() is None:
            time.sleep(0.1)
        yield


def counter(path: str, name: str) -> int:
    lines = Path(path).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def added_percent(on: Profd, off: Profd) -> float:
    """Both daemons run side by side, so they see the same load."""
    began, before = time.monotonic(), on.cpu_seconds() - off.cpu_seconds()
    time.sleep(8)
    added = on.cpu_seconds() - off.cpu_seconds() - before
    return 100 * added / (time.monotonic() - began) / CPUS


def measure_cpu(bench: Bench, label: str) -> None:
    with profd(bench) as on, profd(bench, OFF) as off:
        time.sleep(SETTLING)
        began, switches = time.monotonic(), counter("/proc/stat", "ctxt")
        passes = int(on.status()["waits"]["passes_total"])
        percent = statistics.median(added_percent(on, off) for _ in range(RUNS))
        seconds = time.monotonic() - began
        passes = int(on.status()["waits"]["passes_total"]) - passes
        switches = counter("/proc/stat", "ctxt") - switches
    limit = f"at most {LIMIT_PERCENT}%"
    bench.row(f"CPU of waits, {label}", f"{percent:.3f}%", limit, percent <= LIMIT_PERCENT)
    bench.row("  passes a second", f"{passes / seconds:.1f}", "at least 1", passes >= seconds)
    bench.row("  context switches a second", f"{switches / seconds:,.0f}")


def footprint(bench: Bench) -> tuple[int, int, float]:
    """profd's memory and the kernel's after two segments, and bytes of history a day."""
    time.sleep(SETTLING)  # The kernel frees what ended threads had only later.
    slab = counter("/proc/meminfo", "SUnreclaim:")
    with profd(bench) as daemon:
        time.sleep(2 * SEGMENT_SECONDS + SETTLING)
        kernel = 1024 * (counter("/proc/meminfo", "SUnreclaim:") - slab)
        second = sorted((daemon.directory / "state/history").glob("*.seg"))[1]
        own = daemon.resident_bytes_without_rings()[0]
        return own, kernel, second.stat().st_size * DAY / SEGMENT_SECONDS


def waits(bench: Bench) -> None:
    """the wait sampler, with 1,000 and 10,000 idle threads"""
    with running([LOAD, "1000"], bench.work / "load.log"):
        measure_cpu(bench, "the load")
    with pool(bench, "waiters", 1000):
        measure_cpu(bench, "1,000 idle threads")
        with pool(bench, "switches", 105_000):
            measure_cpu(bench, "and 100,000 switches a second")
    alone = footprint(bench)
    with pool(bench, "waiters", 10_000):
        own, kernel, history = ((a - b) / MIB for a, b in zip(footprint(bench), alone))
    memory = own + kernel
    label = "10,000 idle threads add"
    bench.row(f"{label}, history a day", f"{history:.1f} MiB", "at most 100 MiB", history <= 100)
    bench.row(f"{label}, memory", f"{memory:.1f} MiB", "at most 16 MiB", memory <= 16)
    bench.row("  of which in the kernel", f"{kernel:.1f} MiB")
