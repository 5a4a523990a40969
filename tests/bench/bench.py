"""Measures profd beside perf. docs/performance.md explains each row."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import (
    LOAD,
    MIB,
    UNLIMITED,
    Bench,
    Profd,
    exit_on_signals,
    kernel_microseconds_a_sample,
    output_of,
    own_cpu_seconds,
    profd,
    running,
)
from runtimes import kernel_microseconds_under_python, runtimes
from service_latency import redis
from waits import pool, waits
from whole_stacks import count_stacks

WARM_UP = 6  # Seconds in which new binaries are read. Reported apart.
CPUS = os.cpu_count() or 1
JAVA_SERVICE = Path(__file__).resolve().parents[1] / "drill/programs/Orders.java"


@dataclass
class Run:
    """profd under the mixed load, after the warm-up."""

    seconds: float
    cpu_seconds: float
    samples: int
    warm_up_cpu_seconds: float
    other_memory: int
    other_memory_summed: int
    status: Any

    def microseconds_a_sample(self) -> float:
        return 1e6 * self.cpu_seconds / self.samples

    def bytes_a_sample(self) -> float:
        return int(self.status["buffer"]["bytes"]) / int(self.status["buffer"]["samples"])

    def lost(self) -> int:
        return int(self.status["lost_samples_total"]) + int(self.status["lost_tracking_total"])


def run_profd(bench: Bench, seconds: float, *settings: str) -> Run:
    with profd(bench, *settings) as daemon, running([LOAD, "1000"], bench.work / "load.log"):
        time.sleep(WARM_UP)
        before = daemon.status()
        began, warm_up_cpu = time.monotonic(), daemon.cpu_seconds()
        time.sleep(seconds)
        seconds, cpu = time.monotonic() - began, daemon.cpu_seconds() - warm_up_cpu
        status = daemon.status()
        buffer = int(status["buffer"]["bytes"]) + int(status["buffer"]["index_bytes"])
        samples = int(status["samples_total"]) - int(before["samples_total"])
        memory, summed = (each - buffer for each in daemon.resident_bytes_without_rings())
        return Run(seconds, cpu, samples, warm_up_cpu, memory, summed, status)


def run_perf(bench: Bench, seconds: float, *options: str) -> float:
    """perf record's own CPU after the warm-up, in µs a sample."""
    recording = bench.work / "perf.data"
    command = ["perf", "record", "-e", "cpu-clock", "-k", "monotonic", "-z", "-o", str(recording)]
    command += ["--no-buildid", "--no-buildid-cache", *options]
    command += ["--", LOAD, str(WARM_UP + seconds + 1)]
    with running(command, bench.work / "perf.log") as perf:
        time.sleep(WARM_UP)
        began, cpu = time.monotonic(), own_cpu_seconds(perf.pid)
        time.sleep(seconds)
        ended, cpu = time.monotonic(), own_cpu_seconds(perf.pid) - cpu
        perf.wait()
    times = output_of(["perf", "script", "-G", "-F", "time", "-i", str(recording)]).split()
    recording.unlink()
    samples = sum(began <= float(word.rstrip(":")) < ended for word in times)
    return 1e6 * cpu / samples


def memory_row(bench: Bench, when: str, run: Run, limit: int) -> None:
    megabytes = run.other_memory / MIB
    measure = f"Memory beyond buffer and rings, {when}"
    bench.row(measure, f"{megabytes:.1f} MiB", f"at most {limit} MiB", megabytes <= limit)
    summed = run.other_memory_summed / MIB
    bench.row("  as a sum of RSS, which counts shared pages twice", f"{summed:.1f} MiB")


def stacks(bench: Bench) -> None:
    """the share of whole stacks in five programs"""
    recording = bench.work / "stacks.data"
    others = [f"'{bench.workload(name)}' busy 10000000" for name in ("paths_go", "paths_rust")]
    with profd(bench, "sampling.frequency=999", UNLIMITED) as daemon:
        snapshot = ["snapshot", "--only-command", "-o", str(recording), "--"]
        output_of(daemon.ctl + snapshot + [LOAD, "20", *others])
    counts = count_stacks(recording)
    programs = {"cc1plus": "cc1plus", "python3": "python3", "redis": "redis-server"}
    for program, name in (programs | {"Go": "paths_go", "Rust": "paths_rust"}).items():
        total = counts[name]["whole"] + counts[name]["cut"]
        percent = 100 * counts[name]["whole"] / max(total, 1)
        measure = f"Whole stacks, {program} ({total} samples)"
        bench.row(measure, f"{percent:.2f}%", "at least 99%", percent >= 99)
        if counts[name]["kernel"]:
            bench.row("  samples with no user stack to unwind", str(counts[name]["kernel"]))


def unwind(bench: Bench) -> None:
    """CPU, bytes and memory when unwinding at 999 Hz, beside perf's DWARF mode"""
    run = run_profd(bench, 25 - WARM_UP, "sampling.frequency=999", UNLIMITED)
    # This mode copies raw stacks, so perf sees only the load.
    dwarf = ["-F", "999", "--call-graph", "dwarf,32768"]
    theirs = run_perf(bench, 12, *dwarf)
    ours, limit = run.microseconds_a_sample(), theirs / 10
    measure = "CPU a sample, unwinding, 999 Hz"
    bench.row(measure, f"{ours:.2f} us", f"at most {limit:.2f} us", ours <= limit)
    bench.row("  perf record --call-graph dwarf,32768 -z", f"{theirs:.2f} us")
    measure = f"  profd's start and first {WARM_UP} s, not counted"
    bench.row(measure, f"{run.warm_up_cpu_seconds:.2f} s")
    bench.row("  records lost", str(run.lost()))
    size = run.bytes_a_sample()
    bench.row("Buffer bytes a sample, 999 Hz for 25 s", f"{size:.2f}", "at most 12", size <= 12)
    memory_row(bench, "999 Hz", run, 48)


def fp(bench: Bench) -> None:
    """CPU with frame pointers at 9,999 Hz, beside perf record -a -g -z; it has no target"""
    seconds = 15
    run = run_profd(bench, seconds, "sampling.frequency=9999", "sampling.stacks=fp", UNLIMITED)
    theirs = run_perf(bench, seconds, "-F", "9999", "-a", "-g")
    ours = run.cpu_seconds / run.seconds
    measure = "CPU, frame pointers, 9,999 Hz, of one CPU"
    bench.row(measure, f"{ours:.2%}")
    bench.row("  profd, a sample", f"{run.microseconds_a_sample():.2f} us")
    bench.row("  perf record -a -g -z, a sample", f"{theirs:.2f} us")
    bench.row("  records lost", str(run.lost()))


def median_seconds(command: list[str], output: Path, runs: int) -> float:
    times = []
    for _ in range(runs):
        output.unlink(missing_ok=True)
        began = time.monotonic()
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        times.append(time.monotonic() - began)
    return statistics.median(times)


def record_samples(bench: Bench, daemon: Profd, count: int) -> list[str]:
    """Returns the window that holds them."""
    began, first = time.time(), int(daemon.status()["samples_total"])
    with running([LOAD, "1000"], bench.work / "load.log"):
        while int(daemon.status()["samples_total"]) - first < count:
            time.sleep(1)
    return ["--since", f"@{began:.3f}", "--until", f"@{time.time():.3f}"]


def export(bench: Bench) -> None:
    """snapshots of 200,000 whole stacks, beside perf inject and perf script"""
    data, copy, folded = (bench.work / name for name in ("window.data", "copy.data", "out.folded"))
    with profd(bench, "sampling.frequency=4999", "sampling.ring_memory=64MiB", UNLIMITED) as daemon:
        snapshot = daemon.ctl + ["snapshot", *record_samples(bench, daemon, 205_000), "-o"]
        ours = median_seconds(snapshot + [str(data)], data, 5)
        ours_folded = median_seconds(snapshot + [str(folded)], folded, 5)
        inject = median_seconds(["perf", "inject", "-i", str(data), "-o", str(copy)], copy, 5)
        script = median_seconds(["perf", "script", "--no-inline", "-i", str(data)], copy, 3)
    samples = len(output_of(["perf", "script", "-G", "-F", "tid", "-i", str(data)]).split())
    met = ours <= inject and samples >= 200_000
    measure = f"Snapshot of {samples} samples"
    bench.row(measure, f"{ours:.3f} s", f"at most {inject:.3f} s (inject)", met)
    limit = script / 5
    met = ours_folded <= limit
    bench.row("Folded export of them", f"{ours_folded:.3f} s", f"at most {limit:.3f} s", met)
    bench.row("  perf script --no-inline", f"{script:.3f} s")


def defaults(bench: Bench) -> None:
    """cost over ten minutes, memory, rings and retention, with the default settings"""
    output_of(["javac", "-d", str(bench.work), str(JAVA_SERVICE)])
    java = ["java", "-XX:-UsePerfData", "-cp", str(bench.work), "shop.Orders", "none"]
    with pool(bench, "waiters", 1000), running(java, bench.work / "java.log"):
        run = run_profd(bench, 600)
    sampling, buffer = run.status["sampling"], run.status["buffer"]
    stacks_of = {each["name"]: int(each["stacks_total"]) for each in run.status["runtimes"]}
    in_python = stacks_of["python"] / int(run.status["samples_total"])
    native = kernel_microseconds_a_sample(bench)
    python = kernel_microseconds_under_python(bench, frames=8)  # The load's deepest stack.
    kernel = (1 - in_python) * native + in_python * python
    ours = run.cpu_seconds / run.seconds / CPUS
    total = ours + kernel * 1e-6 * int(sampling["configured_frequency"])
    undegraded = sampling["frequency"] == sampling["configured_frequency"]
    measure = "Defaults: profd and the kernel, of all CPUs"
    bench.row(measure, f"{total:.3%}", "at most 0.6%", total <= 0.006 and undegraded)
    bench.row("  profd", f"{ours:.3%}")
    bench.row("  the kernel, a native sample", f"{native:.2f} us")
    bench.row(f"  the kernel, a sample of Python ({in_python:.0%} of all)", f"{python:.2f} us")
    memory_row(bench, "defaults", run, 64)
    rings = int(sampling["ring_bytes"]) / CPUS / MIB
    measure = f"Rings a CPU, with {run.lost()} records lost"
    bench.row(measure, f"{rings:.2f} MiB", "at most 2 MiB, no loss", rings <= 2 and not run.lost())
    size = run.bytes_a_sample()
    bench.row(f"Buffer bytes a sample, 99 Hz for {WARM_UP + run.seconds:.0f} s", f"{size:.2f}")
    room = int(buffer["limit_bytes"]) - int(buffer["index_bytes"])
    for cpus in sorted({CPUS, 64}):
        minutes = room / (size * int(sampling["frequency"]) * cpus * 60)
        bench.row(f"  minutes that buffer.memory holds of {cpus} busy CPUs", f"{minutes:.0f}")


def run_program(bench: Bench, name: str) -> None:
    environment = os.environ | {"TMPDIR": str(bench.work)}
    bench.missed |= subprocess.run([bench.build / "bin" / name], env=environment).returncode != 0


def replay(bench: Bench) -> None:
    """the pipeline's cost with 8, 64 and 256 simulated CPUs"""
    run_program(bench, "bench_replay")


def history(bench: Bench) -> None:
    """the history on disk"""
    run_program(bench, "bench_history")


def scale(bench: Bench) -> None:
    """ten times the usual buffer, window and threads"""
    run_program(bench, "bench_scale")


def top(bench: Bench) -> None:
    """top over 5 million samples, beside perf report"""
    run_program(bench, "bench_top")


def explain(bench: Bench) -> None:
    """explain over a simulated week of 64 CPUs"""
    run_program(bench, "bench_explain")


def page(bench: Bench) -> None:
    """the page of profctl ui on that week, in Chromium"""
    run_program(bench, "bench_page")


MEASUREMENTS: dict[str, Callable[[Bench], None]] = {
    each.__name__: each
    for each in (
        defaults, redis, stacks, unwind, fp, export, replay, history, scale, top, explain, page,
        waits, runtimes,
    )
}


def main() -> int:
    listing = "\n".join(f"  {name:<9} {each.__doc__}" for name, each in MEASUREMENTS.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/run.sh",
        description=__doc__,
        epilog=f"measurements (all by default):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--build", type=Path, required=True, metavar="DIR", help="a build to use")
    parser.add_argument("names", nargs="*", metavar="MEASUREMENT")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in MEASUREMENTS:
            parser.error(f"no such measurement: {name}; choose from {', '.join(MEASUREMENTS)}")
    if os.geteuid() != 0:
        parser.error("the benchmark records the whole machine; use sudo")
    if not (arguments.build / "bin/profd").exists():
        parser.error(f"{arguments.build} has no bin/profd; run tests/run.sh build")

    exit_on_signals()
    version = output_of(["perf", "--version"]).strip()
    load = os.getloadavg()[0]
    print(f"Linux {platform.release()}, {CPUS} CPUs, {version}, load {load:.1f}", flush=True)
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as work:
        os.environ.update(HOME=work, DEBUGINFOD_URLS="")  # perf's build-id cache goes there too.
        bench = Bench(arguments.build.resolve(), Path(work))
        for name in arguments.names or MEASUREMENTS:
            try:
                MEASUREMENTS[name](bench)
            except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
                print(error, file=sys.stderr)
                bench.row(name, "not measured", met=False)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
