"""Compares snapshots, as stock perf reads them, with the ledgers."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from churn import Churn, witness_name
from ledger import Entry
from rig import Profd, output_of

Verdict = Literal["right", "no function", "no process or binary", "wrong"]

UNKNOWN = "[unknown]"
HEADER = re.compile(r"(.*?) +(-?\d+) +(\d+)\.(\d{9}): +(\d+) *")
FRAME = re.compile(r"\t *([0-9a-f]+) (.*?) \(([/\[].*)\)")
DROPPED = re.compile(r"code that last ran before (\S+ \S+) \S+ has no names")
FEWER_SAMPLES = {"LOST_SAMPLES", "THROTTLED", "LOWER_FREQUENCY", "EVICTED", "NOT_RECORDING"}


@dataclass
class Sample:
    comm: str
    pid: int
    time: int
    period: int
    in_kernel: bool = False
    frames: list[tuple[str, str]] = field(default_factory=list)  # Function and binary; user only.


def read_samples(recording: Path) -> Iterator[Sample]:
    command = ["perf", "script", "--no-inline", "--ns", "-F", "comm,pid,time,period,ip,sym,dso"]
    script = output_of(command + ["-i", str(recording)])
    for text in script.split("\n\n"):
        lines = text.strip("\n").split("\n")
        if header := HEADER.fullmatch(lines[0]):
            sample = Sample(header[1], int(header[2]), int(header[3] + header[4]), int(header[5]))
            for frame in filter(None, map(FRAME.fullmatch, lines[1:])):
                if int(frame[1], 16) >> 63:
                    sample.in_kernel = True
                else:
                    sample.frames.append((frame[2], frame[3]))
            yield sample


def judge_frame(frame: tuple[str, str], directory: Path, number: int) -> Verdict:
    function, binary = frame
    if binary.removesuffix(" (unidentified)") != str(directory / witness_name(number)):
        return "no process or binary" if binary == UNKNOWN else "wrong"
    if function == UNKNOWN:
        return "no function"
    known = (f"hot_{number:06}", "work", "begin", "_start")
    return "right" if function in known else "wrong"


def judge_process(sample: Sample, entry: Entry, directory: Path) -> Verdict:
    numbers = {witness_name(number): number for number in (entry.first, entry.second) if number}
    if sample.comm == "spawner":  # Before its exec.
        strays = [binary for _, binary in sample.frames if Path(binary).parent == directory]
        return "wrong" if strays else "right"
    if sample.comm not in numbers:
        return "no process or binary" if sample.comm in ("", f":{sample.pid}") else "wrong"
    if not sample.frames:
        return "right" if sample.in_kernel else "wrong"
    # Within an exec, the user registers are still those of the program that has gone.
    if sample.in_kernel and sample.frames[0][1] == UNKNOWN:
        return "right"
    return judge_frame(sample.frames[0], directory, numbers[sample.comm])


def judge_load(sample: Sample, entry: Entry, directory: Path) -> Verdict:
    if sample.comm != "loader":
        return "no process or binary" if sample.comm in ("", f":{sample.pid}") else "wrong"
    if not sample.frames:
        return "no process or binary"
    if re.search(r"/loader$|/libc\.so|^\[vdso\]$", sample.frames[0][1]):  # Reading the clocks.
        return "right"
    return judge_frame(sample.frames[0], directory, entry.first)


class Judge:
    def __init__(self, daemon: Profd, churn: Churn, results: Path) -> None:
        self.daemon = daemon
        self.churn = churn
        self.findings = results / "findings.txt"
        self.snapshots = 0
        self.holes: Counter[str] = Counter()  # Snapshots with each cause.
        self.right: Counter[str] = Counter()  # Samples of each kind of workload.
        self.last_right: dict[str, float] = {}
        self.declared: Counter[str] = Counter()  # Those without a name, if the snapshot says why.
        self.undeclared = 0
        self.wrong = 0
        self.silent_losses = 0
        self.cpu_time = 0
        self.sampled_time = 0

    def note(self, finding: str) -> None:
        with self.findings.open("a") as file:
            print(time.strftime("%T"), finding, file=file)

    def count(self, kind: str, samples: int, right: bool, what: str) -> None:
        if right:
            self.right[kind] += samples
            self.last_right[kind] = time.monotonic()
        else:
            self.wrong += samples
            self.note(f"wrong in {kind}: {what}")

    def symbols_dropped_until(self) -> int:
        """The wall time before which, as `status` says, code may have no names."""
        found = DROPPED.search("\n".join(self.daemon.status().get("warnings", [])))
        return int(datetime.fromisoformat(found[1]).timestamp() * 1e9) if found else 0

    def examine(self, command: list[str]) -> None:
        """`command` is profctl's `snapshot` or `get`."""
        recording = self.daemon.directory / "judged.data"
        answer = output_of(self.daemon.ctl + command + ["--json", "-o", str(recording)])
        summary = json.loads(answer)
        coverage = summary["coverage"]
        causes = {hole["cause"].removeprefix("HOLE_CAUSE_") for hole in coverage.get("holes", [])}
        self.snapshots += 1
        self.holes.update(causes)
        late = any("ask again later" in warning for warning in summary.get("warnings", []))
        excused = {
            "no process or binary": "LOST_TRACKING" in causes,
            "no function": bool(causes & {"LOST_TRACKING", "USER_SHARE"}) or late,
        }
        offset = time.time_ns() - time.monotonic_ns()
        begin, end = (
            int(datetime.fromisoformat(coverage[edge]).timestamp() * 1e9) - offset
            for edge in ("start", "end")
        )
        dropped = self.symbols_dropped_until() - offset
        samples = defaultdict(list)
        for sample in read_samples(recording):
            samples[sample.pid].append(sample)

        for kind, ledger, directory, judge in (
            ("short processes", self.churn.short, self.churn.programs, judge_process),
            ("distinct binaries", self.churn.distinct, self.churn.programs, judge_process),
            ("loaded libraries", self.churn.loads, self.churn.libraries, judge_load),
        ):
            entries = ledger.between(begin, end)
            periods = []
            for entry in entries:
                for sample in samples.get(entry.pid, ()):
                    if not entry.begin <= sample.time < entry.end:
                        continue
                    periods.append(sample.period)
                    verdict = judge(sample, entry, directory)
                    if verdict == "right":
                        self.count(kind, 1, True, "")
                    elif excused.get(verdict) or (
                        verdict == "no function" and entry.begin < dropped
                    ):
                        self.declared[kind] += 1
                    else:
                        self.wrong += verdict == "wrong"
                        self.undeclared += verdict != "wrong"
                        self.note(f"{verdict}: {sample} in {entry}; {command}, holes {causes}")
            # Only these run for longer than a period, so that chance plays little part.
            if ledger is self.churn.distinct and not causes & FEWER_SAMPLES:
                self.weigh(sum(entry.cpu_time for entry in entries), sum(periods), command)

    def weigh(self, cpu_time: int, sampled_time: int, command: list[str]) -> None:
        self.cpu_time += cpu_time
        self.sampled_time += sampled_time
        if sampled_time < 0.75 * cpu_time - 50e6:
            self.silent_losses += 1
            self.note(f"samples for {sampled_time} of {cpu_time} ns, and no hole; {command}")
