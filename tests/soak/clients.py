"""What people and programs do to the daemon while it records."""

import itertools
import os
import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from page import DIRECT
from rig import Profd, output_of

IDLE_TIMEOUT = 10
EVERYTHING = ["snapshot", "--last", "24h"]

TRIGGER = """
[[trigger]]
name = "busy"
when = "cpu"
above = 1
for = "2s"
before = "10s"
after = "2s"
cooldown = "20s"
"""
# Each but the last replaces the kernel's events, and the last is refused.
CONFIGS = (
    "sampling = {frequency = 199, max_cpu_percent = 0}",
    "sampling = {frequency = 299, max_cpu_percent = 0, stacks = 'fp'}",
    "sampling = {frequency = 199, max_cpu_percent = 0, ring_memory = '16MiB'}",
    "sampling = {frequency = 99}",
    "sampling = {frequency = 499, max_cpu_percent = 0, stack_bytes = '8KiB'}",
    "sampling = {frequenzy = 99}",
)


class Clients:
    def __init__(self, daemon: Profd, http: str) -> None:
        self.daemon = daemon
        self.http = http
        self.done: Counter[str] = Counter()
        self.configs = itertools.cycle(CONFIGS)
        self.random = random.Random(1)

    def start(self, arguments: list[str]) -> "subprocess.Popen[bytes]":
        """Its output goes to a pipe that nobody reads."""
        command = self.daemon.ctl + arguments
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def ask_at_once(self) -> None:
        files = [self.daemon.directory / f"a.{end}" for end in ("data", "pb.gz", "folded", "html")]
        commands = [["snapshot", "--last", "10s", "-o", str(file)] for file in files]
        commands += [["top", "--last", "24h"], ["diff", "--last", "2s"], ["list"]]
        commands += [["explain", "--last", "5m"], ["top", "--waits"], ["threads"]]
        commands += [["snapshot", "--only-command", "-o", f"{files[0]}.folded", "--", "true"]]
        with ThreadPoolExecutor(len(commands)) as pool:
            list(pool.map(output_of, [self.daemon.ctl + command for command in commands]))
        self.done["concurrent"] += len(commands)

    def stall(self) -> None:
        """One stops reading its stream, and one its socket too."""
        arguments = EVERYTHING + ["-o", "-"]
        with self.start(arguments) as slow, self.start(arguments) as stopped:
            try:
                assert stopped.stdout
                stopped.stdout.read(1)
                stopped.send_signal(signal.SIGSTOP)
                time.sleep(IDLE_TIMEOUT + 5)
            finally:
                slow.kill()
                stopped.kill()
        self.done["stalled"] += 2

    def kill_one(self) -> None:
        arguments = self.random.choice(
            [EVERYTHING + ["--format", name, "-o", "-"] for name in ("perf", "pprof", "bundle")]
            + [["snapshot", "--after", "1m", "-o", "-"]]
            + [["snapshot", "-o", "-", "--", "sleep", "1"]]
        )
        with self.start(arguments) as client:
            time.sleep(self.random.uniform(0, 0.4))
            client.kill()
        self.done["killed"] += 1

    def scrape(self) -> None:
        with DIRECT.open(f"http://{self.http}/metrics", timeout=60) as answer:
            if b"profd_" not in answer.read():
                raise RuntimeError("/metrics has none of profd's")
        self.done["scrapes"] += 1

    def reload(self) -> None:
        (self.daemon.directory / "profd.toml").write_text(next(self.configs) + TRIGGER)
        os.kill(self.daemon.pid, signal.SIGHUP)
