"""Snapshots from the guest, read on the host."""

import re
import subprocess
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Fewer than any case expects: a loaded host costs the guest most of its timer interrupts.
ENOUGH_SAMPLES = 3


def holes(listed: list[Json], cause: str) -> list[Json]:
    return [hole for hole in listed if hole["cause"] == f"HOLE_CAUSE_{cause.upper()}"]


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


@dataclass
class Frame:
    function: str
    binary: str = ""  # Folded stacks have neither this nor the address.
    address: int = 0


@dataclass
class Sample:
    comm: str
    cpu: int | None
    frames: list[Frame]  # Leaf first.

    def runs(self, function: str) -> bool:
        return any(re.fullmatch(function, frame.function) for frame in self.frames)


class Recording:
    """Folded stacks, a perf.data or a bundle."""

    def __init__(self, path: Path, summary: Json | None = None) -> None:
        self.path = path
        self.summary = summary or {}
        self._samples: list[Sample] | None = None

    def holes(self, cause: str) -> list[Json]:
        return holes(self.summary["coverage"].get("holes", []), cause)

    def samples(self) -> list[Sample]:
        if self._samples is None:
            folded = self.path.suffix == ".folded"
            self._samples = self._read_folded() if folded else self._read_with_perf()
        return self._samples

    def count(self, function: str, comm: str = ".*") -> int:
        """Samples with that function on their stack. Both arguments are regular expressions."""
        return sum(s.runs(function) for s in self.samples() if re.fullmatch(comm, s.comm))

    def expect(self, function: str, comm: str = ".*") -> None:
        count = self.count(function, comm)
        assert count >= ENOUGH_SAMPLES, f"{self.path.name}: {count} samples of {comm} in {function}"

    def expect_none(self, function: str, comm: str = ".*") -> None:
        count = self.count(function, comm)
        assert count == 0, f"{self.path.name}: {count} samples of {comm} in {function}"

    def perf(self, *arguments: str) -> str:
        """Runs the host's perf, with no build-id cache but a bundle's own."""
        folder = self.path.parent / f"{self.path.name}.d"
        if not folder.exists():
            folder.mkdir()
            if self.path.name.endswith(".tar.zst"):
                subprocess.run(["tar", "-xmf", self.path, "-C", folder], check=True)
            else:
                (folder / "perf.data").symlink_to(self.path)
        command = ["perf", "--buildid-dir", str(folder / ".debug"), *arguments, "-i", "perf.data"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        assert done.returncode == 0, f"{' '.join(command)}: {done.stderr}"
        return done.stdout

    def _read_folded(self) -> list[Sample]:
        samples = []
        for line in self.path.read_text().splitlines():
            stack, weight = line.rsplit(" ", 1)
            comm, *names = stack.split(";")
            frames = [Frame(name.removesuffix("_[k]")) for name in reversed(names)]
            samples += [Sample(comm, None, frames)] * int(weight)
        return samples

    def _read_with_perf(self) -> list[Sample]:
        samples: list[Sample] = []
        for line in self.perf("script", "--no-inline", "-F", "comm,cpu,ip,sym,dso").splitlines():
            if frame := re.fullmatch(r"\t *([0-9a-f]+) (.*?) \(([/\[].*|bpf.*)\)", line):
                samples[-1].frames.append(Frame(frame[2], frame[3], int(frame[1], 16)))
            elif header := re.match(r"(.*) \[(\d+)\]", line):
                samples.append(Sample(header[1].strip(), int(header[2]), []))
        return samples
