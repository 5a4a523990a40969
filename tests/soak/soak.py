"""Keeps one profd under strain, and checks that it levels off and that its snapshots stay right."""

import argparse
import itertools
import os
import platform
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from churn import Churn
from clients import IDLE_TIMEOUT, Clients
from gauges import LIMITS_MIB, Gauges
from judge import Judge
from rig import LOAD, Bench, Profd, output_of, profd, running

PROCESSES_A_MINUTE = 1_000_000 / 30
BINARIES_A_MINUTE = 5000 / 30
SHORTEST_JUDGED = 15  # Minutes. In fewer, the limits are not reached within the first third.
SETTINGS = [f"{part}.disk={LIMITS_MIB[part]}MiB" for part in ("history", "symbols", "captures")] + [
    f"buffer.memory={LIMITS_MIB['buffer']}MiB",
    f"server.idle_timeout={IDLE_TIMEOUT}s",
    "captures.command=['/bin/true']",
]


class Soak:
    def __init__(self, bench: Bench, daemon: Profd, http: str, results: Path) -> None:
        self.bench = bench
        self.daemon = daemon
        self.churn = Churn(bench)
        self.clients = Clients(daemon, http)
        self.judge = Judge(daemon, self.churn, results)
        self.gauges = Gauges(daemon, results)
        self.sources = itertools.cycle(("recent", "capture", "recent", "history"))
        self.stopping = threading.Event()
        self.failures: list[str] = []
        self.began = time.monotonic()

    def minutes(self) -> float:
        return (time.monotonic() - self.began) / 60

    def spawn_those_due(self) -> None:
        due = int(self.minutes() * PROCESSES_A_MINUTE) - len(self.churn.short)
        self.churn.run_short_processes(min(due, 2000))

    def run_binary_if_due(self) -> None:
        if len(self.churn.distinct) < self.minutes() * BINARIES_A_MINUTE:
            self.churn.run_new_binary()

    def examine_snapshot(self) -> None:
        source = next(self.sources)
        if source == "recent":
            self.judge.examine(["snapshot", "--last", "10s"])
        elif source == "history":
            # The oldest that is held, which is being evicted along with its symbols.
            oldest = self.daemon.status()["history"]["oldest"]
            self.judge.examine(["snapshot", "--around", oldest, "--span", "1m"])
        else:
            capture = output_of(self.daemon.ctl + ["snapshot", "--last", "10s", "--keep"]).strip()
            self.judge.examine(["get", capture])
            output_of(self.daemon.ctl + ["rm", capture])

    def repeat(self, action: Callable[[], None], pause: float) -> None:
        while not self.stopping.wait(pause):
            try:
                action()
            except Exception as error:
                self.failures.append(f"{action.__name__}: {error!r}")
                self.judge.note(self.failures[-1])

    def run(self, minutes: float) -> None:
        pauses: dict[Callable[[], None], float] = {
            self.spawn_those_due: 0.25,
            self.run_binary_if_due: 0.1,
            self.examine_snapshot: 10,
            self.gauges.read: 3,
            self.clients.ask_at_once: 20,
            self.clients.stall: 20,
            self.clients.kill_one: 4,
            self.clients.scrape: 1,
            self.clients.reload: 13,
        }
        threads = [threading.Thread(target=self.repeat, args=each) for each in pauses.items()]
        self.clients.reload()
        # It takes whatever CPU is left, so that the rest keeps its pace.
        mixed = ["nice", "-n", "15", LOAD, "infinity"]
        with (
            running(mixed, self.bench.work / "mixed.log"),
            running(self.churn.loader_command(), self.bench.work / "loader.log"),
        ):
            try:
                for thread in threads:
                    thread.start()
                while len(self.failures) < 20 and not self.has_done(minutes):
                    time.sleep(1)
            finally:
                self.stopping.set()
                for thread in threads:
                    thread.join()

    def has_done(self, minutes: float) -> bool:
        """Neither count runs ahead of the clock."""
        return (
            len(self.churn.short) >= minutes * PROCESSES_A_MINUTE
            and len(self.churn.distinct) >= minutes * BINARIES_A_MINUTE
        )

    def report(self, judged: bool) -> None:
        row, judge, status = self.bench.row, self.judge, self.daemon.status()
        server, captures = status["server"], status["captures"]

        def some(measure: str, count: int) -> None:
            row(measure, str(count), "some", count > 0 if judged else None)

        def none(measure: str, count: int) -> None:
            row(measure, str(count), "none", count == 0)

        row("Minutes", f"{self.minutes():.1f}")
        row("Short processes", str(len(self.churn.short)))
        row("Distinct binaries", str(len(self.churn.distinct)))
        some("Libraries loaded", len(self.churn.loads))
        for kind in ("concurrent", "stalled", "killed", "scrapes"):
            some(f"Clients: {kind}", self.clients.done[kind])
        cut_off = [call["total"] for call in server["calls"] if call["code"] == "DEADLINE_EXCEEDED"]
        some("  cut off for reading nothing", sum(map(int, cut_off)))
        some("Reloads applied", int(server["reloads_total"]))
        some("  refused", int(server["reload_failures_total"]))
        some("Captures made", int(captures["created_total"]))
        some("  by the trigger", sum(int(each["fired_total"]) for each in status["triggers"]))
        none("  failed", int(captures["failures_total"]) + int(captures["command_failures_total"]))
        none("Failed requests and workloads", len(self.failures))
        row("Samples recorded", status["samples_total"])
        row("  lost", status["lost_samples_total"])
        row("  tracking records lost", status["lost_tracking_total"])

        print()
        some("Snapshots judged", judge.snapshots)
        for cause, count in sorted(judge.holes.items()):
            row(f"  that declare {cause.lower()}", str(count))
        none("  that lack samples, undeclared", judge.silent_losses)
        for kind in ("short processes", "distinct binaries", "loaded libraries"):
            some(f"Right samples of {kind}", judge.right[kind])
        share = judge.declared / max(judge.right.total() + judge.declared, 1)
        row("Samples that lack a name, declared", f"{share:.2%}", "at most 10%", share <= 0.1)
        none("  undeclared", judge.undeclared)
        none("Wrong samples", judge.wrong)
        share = judge.sampled_time / max(judge.cpu_time, 1)
        row("CPU time that samples account for", f"{share:.1%}", "at least 90%", share >= 0.9)
        self.gauges.report(self.bench, judged)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/soak/run.sh", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, metavar="DIR", help="a build to use")
    parser.add_argument("minutes", nargs="?", type=float, default=30, metavar="MINUTES")
    arguments = parser.parse_args()
    build, minutes = arguments.build.resolve(), arguments.minutes
    if not 1 <= minutes <= 5000:  # Witnesses have six digits.
        parser.error("MINUTES must be from 1 to 5000")
    if os.geteuid() != 0:
        parser.error("the soak records the whole machine; use sudo")
    for name in ("bin/profd", "bin/profctl", "workloads/witness"):
        if not (build / name).exists():
            parser.error(f"{build} has no {name}; run tests/run.sh build")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    results = build / "soak"
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir()
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs; see {results} meanwhile", flush=True)
    with tempfile.TemporaryDirectory(prefix="profd-soak-") as work:
        os.environ.update(HOME=work, DEBUGINFOD_URLS="")  # perf's build-id cache goes there too.
        bench, http = Bench(build, Path(work)), free_address()
        with profd(bench, *SETTINGS, f"http.listen={http}") as daemon:
            try:
                soak = Soak(bench, daemon, http, results)
                soak.run(minutes)
                soak.report(judged=minutes >= SHORTEST_JUDGED)
            finally:
                shutil.copy(daemon.directory / "log", results / "profd.log")
    if minutes < SHORTEST_JUDGED:
        print(f"\nLevels and limits are judged only in a run of {SHORTEST_JUDGED} minutes or more.")
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
