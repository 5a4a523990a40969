"""The processes that the soak records, each kind with a ledger of what really ran."""

import hashlib
import re
import subprocess
import time
from pathlib import Path

from ledger import Ledger
from rig import Bench, output_of

SHORT_KINDS = 16
LIBRARIES = 200
FIRST_DISTINCT = 1000
KEPT_DISTINCT = 30  # Older ones are deleted, and their inodes used again.


def witness_name(number: int) -> str:
    return f"w{number:06}"


class Original:
    """A build of witness.c, to make numbered copies of."""

    def __init__(self, path: str) -> None:
        self.content = Path(path).read_bytes()
        note = re.search(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0(.{20})", self.content, re.DOTALL)
        if not note or b"hot_000000" not in self.content:
            raise RuntimeError(f"{path} lacks a build ID or its symbols")
        self.build_id = note[1]

    def copy(self, directory: Path, number: int) -> None:
        build_id = hashlib.sha1(self.build_id + b"%d" % number).digest()
        content = self.content.replace(self.build_id, build_id)
        path = directory / witness_name(number)
        # Were it open here, another thread's fork could keep it busy until its exec.
        content = content.replace(b"hot_000000", b"hot_%06d" % number)
        subprocess.run(["install", "/dev/stdin", path], input=content, check=True)


class Churn:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.short, self.distinct, self.loads = (
            Ledger(bench.work / f"{name}.ledger") for name in ("short", "distinct", "loads")
        )
        self.programs, self.libraries = bench.work / "programs", bench.work / "libraries"
        self.program = Original(bench.workload("witness"))
        library = Original(bench.workload("libwitness_library.so"))
        for original, directory, count in (
            (self.program, self.programs, SHORT_KINDS),
            (library, self.libraries, LIBRARIES),
        ):
            directory.mkdir()
            for number in range(1, count + 1):
                original.copy(directory, number)

        trial = Ledger(bench.work / "trial.ledger")
        self.spawn(trial, first=1, kinds=1, count=1, turns=100_000_000)
        self.turns_a_ms = 10**14 // trial.between(0, time.monotonic_ns())[0].cpu_time

    def spawn(self, ledger: Ledger, first: int, kinds: int, count: int, turns: int) -> None:
        arguments = (ledger.path, self.programs, first, kinds, count, turns)
        # Ahead of the clients, so that it keeps its pace on a busy machine.
        output_of(["nice", "-n", "-10", self.bench.workload("spawner"), *map(str, arguments)])

    def run_short_processes(self, count: int) -> None:
        self.spawn(self.short, 1, SHORT_KINDS, count, self.turns_a_ms // 50)

    def run_new_binary(self) -> None:
        number = FIRST_DISTINCT + len(self.distinct)
        (self.programs / witness_name(number - KEPT_DISTINCT)).unlink(missing_ok=True)
        self.program.copy(self.programs, number)
        self.spawn(self.distinct, number, 1, 1, 20 * self.turns_a_ms)

    def loader_command(self) -> list[str]:
        arguments = (self.loads.path, self.libraries, LIBRARIES, self.turns_a_ms // 2)
        return [self.bench.workload("loader"), *map(str, arguments)]
