"""Keeps two daemons under strain, and checks that they level off and that their names stay right.

One has the default settings. The other has small limits, and its settings are reloaded all the time.
"""

import argparse
import os
import platform
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from churn import Churn
from clients import IDLE_TIMEOUT, Clients
from containers import Containers
from gauges import LIMITS_MIB
from known_services import Services
from page import open_page
from rig import LOAD, Bench, exit_on_signals, profd, running
from subject import Subject

PROCESSES_A_MINUTE = 1_000_000 / 30
BINARIES_A_MINUTE = 5000 / 30
# At the defaults, memory rises until the caches and the symbol store are full.
MINUTES = 180
SHORTEST_JUDGED = 15  # Minutes. In fewer, the limits are not reached within the first third.
SETTINGS = [f"{part}.disk={LIMITS_MIB[part]}MiB" for part in ("history", "symbols", "captures")] + [
    f"buffer.memory={LIMITS_MIB['buffer']}MiB",
    f"server.idle_timeout={IDLE_TIMEOUT}s",
    "captures.command=['/bin/true']",
]


class Soak:
    def __init__(self, bench: Bench, results: Path, cleanup: ExitStack) -> None:
        self.bench = bench
        self.churn = Churn(bench)
        self.services = Services(bench)
        self.containers = Containers(self.churn)
        cleanup.callback(self.services.stop)
        cleanup.callback(self.containers.remove)

        def start(name: str, *settings: str) -> Subject:
            daemon = cleanup.enter_context(profd(bench, *settings))
            cleanup.callback(shutil.copy, daemon.directory / "log", results / f"{name}.log")
            page = cleanup.enter_context(open_page(daemon))
            return Subject(daemon, page, self.churn, results / name, small_limits=bool(settings))

        http = free_address()
        self.strained = start("strained", *SETTINGS, f"http.listen={http}")
        self.untouched = start("defaults")
        self.clients = Clients(self.strained.daemon, http)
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

    def repeat(self, action: Callable[[], None], pause: float) -> None:
        while not self.stopping.wait(pause):
            try:
                action()
            except Exception as error:
                self.failures.append(f"{action}: {error!r}")
                print(time.strftime("%T"), self.failures[-1], flush=True)

    def run(self, minutes: float) -> None:
        pauses: dict[Callable[[], None], float] = {
            self.spawn_those_due: 0.25,
            self.run_binary_if_due: 0.1,
            self.containers.run_one: 0.5,
            self.services.restart: 300,
            self.clients.ask_at_once: 20,
            self.clients.stall: 20,
            self.clients.kill_one: 4,
            self.clients.scrape: 1,
            self.clients.reload: 13,
        }
        for subject in (self.strained, self.untouched):
            pauses |= subject.pauses(self.services, self.containers)
        threads = [threading.Thread(target=self.repeat, args=each) for each in pauses.items()]
        self.services.restart()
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
        bench, status = self.bench, self.strained.daemon.status()
        server, captures = status["server"], status["captures"]
        bench.row("Minutes", f"{self.minutes():.1f}")
        bench.row("Short processes", str(len(self.churn.short)))
        bench.row("Distinct binaries", str(len(self.churn.distinct)))
        bench.some("Libraries loaded", len(self.churn.loads), judged)
        bench.some("Containers", len(self.containers.pids), judged)
        bench.none("Failed requests and workloads", len(self.failures))

        print("\n== The daemon with the default settings")
        self.untouched.report(bench, judged)

        print("\n== The daemon with small limits")
        for kind in ("concurrent", "stalled", "killed", "scrapes"):
            bench.some(f"Clients: {kind}", self.clients.done[kind], judged)
        cut_off = [call["total"] for call in server["calls"] if call["code"] == "DEADLINE_EXCEEDED"]
        bench.some("  cut off for reading nothing", sum(map(int, cut_off)), judged)
        bench.some("Reloads applied", int(server["reloads_total"]), judged)
        bench.some("  refused", int(server["reload_failures_total"]), judged)
        bench.some("Captures made", int(captures["created_total"]), judged)
        fired = sum(int(each["fired_total"]) for each in status["triggers"])
        bench.some("  by the trigger", fired, judged)
        failed = int(captures["failures_total"]) + int(captures["command_failures_total"])
        bench.none("  failed", failed)
        self.strained.report(bench, judged)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/soak/run.sh", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, metavar="DIR", help="a build to use")
    parser.add_argument("minutes", nargs="?", type=float, default=MINUTES, metavar="MINUTES")
    arguments = parser.parse_args()
    build, minutes = arguments.build.resolve(), arguments.minutes
    if not 1 <= minutes <= 5000:  # Witnesses have six digits.
        parser.error("MINUTES must be from 1 to 5000")
    if os.geteuid() != 0:
        parser.error("the soak records the whole machine; use sudo")
    for name in ("bin/profd", "bin/profctl", "workloads/witness"):
        if not (build / name).exists():
            parser.error(f"{build} has no {name}; run tests/run.sh build")

    exit_on_signals()
    results = build / "soak"
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir()
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs; see {results} meanwhile", flush=True)
    with tempfile.TemporaryDirectory(prefix="profd-soak-") as work:
        os.environ.update(HOME=work, DEBUGINFOD_URLS="")  # perf's build-id cache goes there too.
        bench = Bench(build, Path(work))
        with ExitStack() as cleanup:
            soak = Soak(bench, results, cleanup)
            soak.run(minutes)
            soak.report(judged=minutes >= SHORTEST_JUDGED)
    if minutes < SHORTEST_JUDGED:
        print(f"\nLevels and limits are judged only in a run of {SHORTEST_JUDGED} minutes or more.")
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
