"""One of the soak's daemons, with what is checked in it."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from churn import Churn
from containers import Containers
from gauges import Gauges
from judge import Judge
from known_services import Services
from page import Page
from rig import Bench, Profd, output_of

NATIVE_KINDS = ("short processes", "distinct binaries", "loaded libraries")
KINDS = (*NATIVE_KINDS, "Python", "Java", "waits", "containers")


class Subject:
    def __init__(
        self, daemon: Profd, page: Page, churn: Churn, results: Path, small_limits: bool
    ) -> None:
        results.mkdir()
        self.daemon = daemon
        self.page = page
        self.judge = Judge(daemon, churn, results)
        self.gauges = Gauges(daemon, results, small_limits)
        self.sources = itertools.cycle(("recent", "capture", "recent", "history"))

    def pauses(self, services: Services, containers: Containers) -> dict[Callable[[], None], float]:
        return {
            self.examine_snapshot: 15,
            partial(services.examine, self.judge): 20,
            partial(containers.examine, self.judge): 20,
            self.page.view: 60,
            self.gauges.read: 3,
        }

    def examine_snapshot(self) -> None:
        source = next(self.sources)
        if source == "recent":
            self.judge.examine(["snapshot", "--last", "10s"])
        elif source == "history":
            # The oldest that is held, which small limits evict along with its symbols.
            oldest = self.daemon.status()["history"]["oldest"]
            self.judge.examine(["snapshot", "--around", oldest, "--span", "1m"])
        else:
            capture = output_of(self.daemon.ctl + ["snapshot", "--last", "10s", "--keep"]).strip()
            self.judge.examine(["get", capture])
            output_of(self.daemon.ctl + ["rm", capture])

    def report(self, bench: Bench, judged: bool) -> None:
        row, judge, status = bench.row, self.judge, self.daemon.status()
        row("Samples recorded", status["samples_total"])
        row("  lost", status["lost_samples_total"])
        row("  tracking records lost", status["lost_tracking_total"])
        bench.some("Views of the page, with explain", self.page.views, judged)
        bench.some("Snapshots judged", judge.snapshots, judged)
        for cause, count in sorted(judge.holes.items()):
            row(f"  that declare {cause.lower()}", str(count))
        bench.none("  that lack samples, undeclared", judge.silent_losses)
        for kind in KINDS:
            bench.some(f"Right names of {kind}", judge.right[kind], judged)
        stale = [kind for kind, last in judge.last_right.items() if time.monotonic() - last > 300]
        bench.none("  kinds with none in the last 5 minutes", len(stale))
        declared = judge.declared.total()
        share = declared / max(declared + sum(judge.right[kind] for kind in NATIVE_KINDS), 1)
        row("Samples that lack a name, declared", f"{share:.2%}", "at most 10%", share <= 0.1)
        for kind in NATIVE_KINDS:
            row(f"  of {kind}", str(judge.declared[kind]))
        bench.none("  undeclared", judge.undeclared)
        bench.none("Wrong names", judge.wrong)
        share = judge.sampled_time / max(judge.cpu_time, 1)
        row("CPU time that samples account for", f"{share:.1%}", "at least 90%", share >= 0.9)
        self.gauges.report(bench, judged)
