"""The daemon's use of the host over time, and whether it levels off."""

import csv
import os
import statistics
import time
from contextlib import suppress
from pathlib import Path

from rig import MIB, TICKS, Bench, Profd, family

LIMITS_MIB = {"buffer": 1, "history": 4, "symbols": 48, "captures": 96}
# How far the last third of a run may lie above the middle third. A leak of 8 bytes a process, or
# of a descriptor or a thread at every tenth reload, is more than this.
ALLOWED_RISE = {
    "daemon memory, MiB": 2,
    "daemon mappings": 40,
    "daemon descriptors": 3,
    "daemon threads": 3,
    "worker memory, MiB": 0.25,
    "worker descriptors": 1,
    "worker threads": 0,
    "child processes": 1,
    "state directory, MiB": 8,
}


def use_of(name: str, pid: int) -> dict[str, float]:
    proc = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return {
        f"{name} memory, MiB": int(status["RssAnon"].split()[0]) / 1024,
        f"{name} mappings": (proc / "maps").read_bytes().count(b"\n"),
        f"{name} descriptors": len(os.listdir(proc / "fd")),
        f"{name} threads": int(status["Threads"]),
    }


def disk_mib(directory: Path) -> float:
    blocks = {}  # By inode, since captures link to symbol tables.
    for folder, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                stat = os.stat(f"{folder}/{name}")
                blocks[stat.st_ino] = stat.st_blocks
    return sum(blocks.values()) * 512 / MIB


class Gauges:
    def __init__(self, daemon: Profd, results: Path, small_limits: bool) -> None:
        self.daemon = daemon
        self.small_limits = small_limits
        self.path = results / "series.csv"
        self.began = time.monotonic()
        self.series: list[dict[str, float]] = []
        self.workers: set[int] = set()

    def worker(self, members: dict[int, list[str]]) -> int:
        for pid, stat in members.items():
            with suppress(OSError):
                name = Path(f"/proc/{pid}/comm").read_text()
                if stat[1] == str(self.daemon.pid) and name == "profd-worker\n":
                    return pid
        raise RuntimeError("the daemon has no worker")

    def read(self) -> None:
        asked = time.monotonic()
        status = self.daemon.status()
        row = {"seconds": asked - self.began, "status, s": time.monotonic() - asked}
        members = family(self.daemon.pid)
        self.workers.add(worker := self.worker(members))
        row |= use_of("daemon", self.daemon.pid) | use_of("worker", worker)
        row |= {f"{part}, MiB": int(status[part]["bytes"]) / MIB for part in LIMITS_MIB}
        row["buffer, MiB"] += int(status["buffer"]["index_bytes"]) / MIB
        # At the defaults, the buffer follows the number of samples in the last 15 minutes.
        row["daemon memory, MiB"] -= row["buffer, MiB"]
        row |= {
            "child processes": len(members) - 1,
            "state directory, MiB": disk_mib(self.daemon.directory / "state"),
            "unwind rules, MiB": int(status["stacks"]["table_bytes"]) / MIB,
            "exports": int(status["server"]["exports"]),
            "CPU, s": self.daemon.cpu_seconds(),
            "major faults": int(members[self.daemon.pid][9]),
            "stolen by a hypervisor, s": int(Path("/proc/stat").read_text().split()[8]) / TICKS,
            "load average": os.getloadavg()[0],
        }
        for name in ("processes", "samples_total", "lost_samples_total", "lost_tracking_total"):
            row[name] = int(status[name])
        with self.path.open("a") as file:
            writer = csv.writer(file)
            if not self.series:
                writer.writerow(row)
            writer.writerow(round(value, 3) for value in row.values())
        self.series.append(row)

    def column(self, name: str) -> list[float]:
        return [row[name] for row in self.series]

    def report(self, bench: Bench, judged: bool) -> None:
        def verdict(met: bool) -> bool | None:
            return met if judged else None

        print(f"\n{'Lower quartile in each third of the run':<44} first middle   last  (peak)")
        for name, allowed in ALLOWED_RISE.items():
            values = self.column(name)
            size = len(values) // 3
            # The quartile leaves out what clients hold at the moment.
            levels = [statistics.quantiles(values[i * size :][:size])[0] for i in range(3)]
            measure = f"{name:<43}" + "".join(f"{level:7.1f}" for level in levels)
            measure += f" {f'({max(values):.0f})':>7}"
            if name.startswith("state directory") and not self.small_limits:
                bench.row(measure, "")  # The default limits take days to reach.
            else:
                bench.row(measure, "", f"+{allowed}", verdict(levels[2] <= levels[1] + allowed))
        print()
        for part, limit in LIMITS_MIB.items() if self.small_limits else ():
            values = self.column(f"{part}, MiB")
            reached = max(values[: len(values) // 3]) >= 0.8 * limit
            # A segment or a capture is added before an old one goes.
            met = reached and max(values) <= 1.25 * limit
            target = f"{limit} MiB, reached early"
            bench.row(f"Peak of the {part}", f"{max(values):.2f} MiB", target, verdict(met))
        bench.row("Workers started", str(len(self.workers)), "1", len(self.workers) == 1)
        bench.row("Slowest status", f"{max(self.column('status, s')):.2f} s")
        bench.row("Median load average", f"{statistics.median(self.column('load average')):.1f}")
