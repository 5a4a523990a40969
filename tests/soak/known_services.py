"""Python, Java and a lock convoy, whose threads' names say what they run."""

import os
import re
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

from judge import Judge
from rig import Bench, output_of

SOURCES = Path(__file__).resolve().parents[1] / "workloads/runtimes"
OWN_FUNCTION = re.compile(r"(?:py::(?:\w+\.)?|[\w$]+\.)do_(\w+)")
# The do_ functions that each thread of graph.py and Graph.java runs, beside do_leaf.
CALLS = {
    "plain": {"plain", "method", "inlined"},
    "generator": {"generator", "yield"},
    "asyncio": {"asyncio", "task", "await"},
    "c": {"c", "callback"},
    "jni": {"jni", "callback"},
    "deep": {"deep"},
    "shift": {"shift"},
}
CONVOY_STEPS = {"take_the_lock", "hold_the_lock", "convoy_member"}


def read_folded(judge: Judge, selection: list[str]) -> Counter[tuple[str, ...]]:
    """Each stack of the last 10 s. Its first frame is the thread's name."""
    command = ["snapshot", "--last", "10s", "--format", "folded", "-o", "-", *selection]
    stacks: Counter[tuple[str, ...]] = Counter()
    for line in output_of(judge.daemon.ctl + command).splitlines():
        frames, _, count = line.rpartition(" ")
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks


class Services:
    def __init__(self, bench: Bench) -> None:
        output_of(["javac", "-d", str(bench.work), str(SOURCES / "Graph.java")])
        scene = ["busy", bench.workload("libbridge.so")]
        self.commands = {
            "Python": ["/usr/bin/python3", "-B", str(SOURCES / "graph.py"), *scene],
            "Java": ["java", "-XX:-UsePerfData", "-cp", str(bench.work), "Graph", *scene],
            "waits": [bench.workload("wait_locks"), "convoy"],
        }
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self.restarting = threading.Lock()

    def restart(self) -> None:
        with self.restarting:
            self.stop()
            for name, command in self.commands.items():
                self.running[name] = subprocess.Popen(
                    ["nice", "-n", "15", *command], stdout=subprocess.DEVNULL, process_group=0
                )

    def stop(self) -> None:
        for process in self.running.values():
            os.killpg(process.pid, signal.SIGKILL)
        statuses = {name: process.wait() for name, process in self.running.items()}
        if set(statuses.values()) - {-signal.SIGKILL}:
            self.running = {}
            raise RuntimeError(f"a service ended by itself: {statuses}")

    def examine(self, judge: Judge) -> None:
        with self.restarting:
            pids = {name: str(process.pid) for name, process in self.running.items()}
        for runtime in ("Python", "Java"):
            selection = ["--pid", pids[runtime]]
            for (thread, *frames), count in read_folded(judge, selection).items():
                # A thread named genN runs code that is made for it, and freed afterwards.
                known = {"churn", thread} if thread.startswith("gen") else set()
                known = CALLS.get(thread, known)
                named = {found[1] for found in map(OWN_FUNCTION.match, frames) if found}
                if known and named:
                    judge.count(runtime, count, named <= known | {"leaf"}, f"{thread}: {frames}")

        selection = ["--pid", pids["waits"], "--waits", "--reason", "lock"]
        for (thread, *frames), count in read_folded(judge, selection).items():
            if thread == "member" and (named := CONVOY_STEPS.intersection(frames)):
                judge.count("waits", count, "hold_the_lock" not in named, f"a lock in {frames}")
