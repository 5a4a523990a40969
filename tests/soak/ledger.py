"""Reads what a workload says that it ran: see tests/workloads/soak/ledger.h."""

import bisect
import os
import struct
from pathlib import Path
from typing import NamedTuple

LAYOUT = struct.Struct("=4q2i")


class Entry(NamedTuple):
    begin: int
    end: int
    cpu_time: int
    pid: int
    first: int
    second: int


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()

    def __len__(self) -> int:
        return self.path.stat().st_size // LAYOUT.size

    def between(self, begin: int, end: int) -> list[Entry]:
        """Those that began and ended within these times."""
        with self.path.open("rb") as file:

            def read(index: int, count: int) -> list[Entry]:
                data = os.pread(file.fileno(), count * LAYOUT.size, index * LAYOUT.size)
                return [Entry(*fields) for fields in LAYOUT.iter_unpack(data)]

            first, last = (
                bisect.bisect(range(len(self)), time, key=lambda index: read(index, 1)[0].begin)
                for time in (begin, end)
            )
            return [entry for entry in read(first, last - first) if entry.end < end]
