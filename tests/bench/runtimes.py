"""What Python and Java cost to record. docs/performance.md explains each row."""

import os
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from rig import Bench, kernel_microseconds_a_sample, output_of, profd, running

CPUS = os.cpu_count() or 1
HERE = Path(__file__).resolve().parent
PYTHON = "/usr/bin/python3"
WARM_UP, SECONDS, RUNS = 20, 8, 5
FREQUENCY = 99


def own_percent(bench: Bench, command: list[str], runtime: str = "") -> float:
    """profd's share of all CPUs while each runs the command."""
    with profd(bench) as daemon, ExitStack() as programs:
        for cpu in range(CPUS if command else 0):
            programs.enter_context(running(command, bench.work / f"{cpu}.log"))
        time.sleep(WARM_UP)
        before = daemon.status()
        shares = []
        for _ in range(RUNS):
            began, spent = time.monotonic(), daemon.cpu_seconds()
            time.sleep(SECONDS)
            shares.append((daemon.cpu_seconds() - spent) / (time.monotonic() - began) / CPUS)
        after = daemon.status()
        # A daemon that has backed off would look cheap.
        if after["sampling"]["frequency"] != FREQUENCY:
            raise RuntimeError("profd lowered its frequency")
        if runtime:
            first, last = (
                next(int(each["stacks_total"]) for each in status["runtimes"] if each["name"] == runtime)
                for status in (before, after)
            )
            bench.row(f"Stacks with {runtime} frames, a second", f"{(last - first) / RUNS / SECONDS:.0f}")
    return 100 * statistics.median(shares)


def kernel_microseconds_under_python(bench: Bench, frames: int) -> float:
    script, library = HERE / "load/stolen_time.py", bench.workload("libstolen_time_library.so")
    return kernel_microseconds_a_sample(bench, [PYTHON, str(script), library, str(frames)])


def runtimes(bench: Bench) -> None:
    """CPUs that run only Python or only Java, against native ones"""
    output_of([str(HERE.parent / "workloads/runtimes/java_sources.sh"), str(bench.work), "100"])
    native_kernel = kernel_microseconds_a_sample(bench)
    python_kernel = kernel_microseconds_under_python(bench, frames=30)
    bench.row("profd with idle CPUs", f"{own_percent(bench, []):.3f}%")
    native = 0.0
    for name, command, kernel in (
        ("", ["sha256sum", "/dev/zero"], native_kernel),
        ("python", [PYTHON, "-B", str(HERE / "load/refactor.py")], python_kernel),
        ("java", ["java", str(HERE / "load/Compile.java"), str(bench.work)], native_kernel),
    ):
        own = own_percent(bench, command, name)
        total = own + 100 * kernel * 1e-6 * FREQUENCY
        native = native or total
        label = f"Recording a CPU that runs {name or 'native code'}"
        if name:
            bench.row(label, f"{total:.3f}%", f"at most {3 * native:.3f}%", total <= 3 * native)
        else:
            bench.row(label, f"{total:.3f}%")
        bench.row("  profd", f"{own:.3f}%")
        bench.row("  the kernel, a sample", f"{kernel:.1f} us")
