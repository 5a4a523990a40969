"""Starts what the benchmark measures, reads its costs, and prints rows."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
PAGE = os.sysconf("SC_PAGE_SIZE")
TICKS = os.sysconf("SC_CLK_TCK")
UNLIMITED = "sampling.max_cpu_percent=0"
LOAD = str(Path(__file__).resolve().parent / "load/mixed.sh")


@dataclass
class Bench:
    build: Path
    work: Path  # Deleted at the end, with every recording.
    missed: bool = False

    def row(self, measure: str, value: str, target: str = "", met: bool | None = None) -> None:
        self.missed |= met is False
        verdict = {None: "", True: "ok", False: "MISSED"}[met]
        print(f"{measure:<52} {value:>14}  {target:<24} {verdict}".rstrip(), flush=True)

    def some(self, measure: str, count: int, judged: bool) -> None:
        self.row(measure, str(count), "some", count > 0 if judged else None)

    def none(self, measure: str, count: int) -> None:
        self.row(measure, str(count), "none", count == 0)

    def workload(self, name: str) -> str:
        return str(self.build / "workloads" / name)


def exit_on_signals() -> None:
    """So that what was started is stopped, even when the terminal goes away."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))


@contextmanager
def running(command: list[str], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
        if process.poll() not in (None, 0):
            raise RuntimeError(f"{command[0]} failed:\n{log.read_text()}")
    finally:
        process.terminate()
        process.wait()


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def own_cpu_seconds(pid: int) -> float:
    """Of all the threads of a process, ended ones included."""
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid gives.


def family(pid: int) -> dict[int, list[str]]:
    """A process and its descendants, each with the fields of /proc/PID/stat after the name."""
    fields = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields[int(path.parent.name)] = path.read_bytes().rpartition(b")")[2].decode().split()
        except OSError:
            continue
    members = [pid]
    for member in members:
        members += [child for child, stat in fields.items() if stat[1:2] == [str(member)]]
    return {member: fields[member] for member in members}


def resident_page_frames(pid: int) -> list[int]:
    frames = []
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.endswith(("[perf_event]", "[vsyscall]")):
                continue
            start, end = (int(word, 16) // PAGE for word in line.split()[0].split("-"))
            entries = memoryview(os.pread(pagemap.fileno(), 8 * (end - start), 8 * start)).cast("Q")
            frames += [entry & ((1 << 55) - 1) for entry in entries if entry >> 63]
    return frames


class Profd:
    def __init__(self, bench: Bench, directory: Path, pid: int) -> None:
        self.pid = pid
        self.directory = directory
        self.ctl = [str(bench.build / "bin/profctl"), "--socket", str(directory / "sock")]

    def status(self) -> Any:
        return json.loads(output_of(self.ctl + ["status", "--json"]))

    def cpu_seconds(self) -> float:
        """Of every thread and process, the worker's finished jobs included."""
        while True:
            try:
                return sum(
                    own_cpu_seconds(pid) + (int(stat[13]) + int(stat[14])) / TICKS
                    for pid, stat in family(self.pid).items()
                )
            except OSError:  # A job ended meanwhile, and now counts under its parent.
                continue

    def resident_bytes_without_rings(self) -> tuple[int, int]:
        """With each page counted once, and once for every process that maps it."""
        frames = []
        for pid in family(self.pid):
            with suppress(OSError):  # A job may end meanwhile.
                frames += resident_page_frames(pid)
        return len(set(frames)) * PAGE, len(frames) * PAGE


@contextmanager
def profd(bench: Bench, *settings: str) -> Iterator[Profd]:
    with tempfile.TemporaryDirectory(dir=bench.work) as name:
        directory = Path(name)
        (directory / "profd.toml").touch()
        command = [str(bench.build / "bin/profd"), "--config", f"{name}/profd.toml"]
        command += ["--socket", f"{name}/sock", "--state-dir", f"{name}/state"]
        command += [word for setting in settings for word in ("--set", setting)]
        with running(command, directory / "log") as process:
            daemon = Profd(bench, directory, process.pid)
            while subprocess.run(daemon.ctl + ["status"], capture_output=True).returncode != 0:
                if process.poll() is not None:
                    raise RuntimeError(f"profd did not start:\n{(directory / 'log').read_text()}")
                time.sleep(0.1)
            yield daemon


def kernel_microseconds_a_sample(bench: Bench, command: list[str] | None = None) -> float:
    """At 9,999 Hz, since fewer samples drown among other interrupts and a hypervisor's work."""
    program = command or [bench.workload("stolen_time")]

    def stolen() -> list[float]:
        return [float(output_of([*program, "0.5"])) for _ in range(7)]

    without = stolen()
    with profd(bench, "sampling.frequency=9999", "sampling.ring_memory=64MiB", UNLIMITED):
        sampled = stolen()
    return max(statistics.median(sampled) - statistics.median(without + stolen()), 0) / 9999
