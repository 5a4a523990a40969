"""What a service feels while it is recorded. docs/performance.md explains each row."""

import csv
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rig import Bench, output_of, profd, running

ROUNDS = 9
REQUESTS = 600_000
# profd's own rate and depth. Raw stacks of the whole machine must not reach a file.
PERF = "perf record -a -e cpu-clock -F 99 --call-graph dwarf,32768 -B -N -o /dev/null".split()


def throughput_and_p99(socket: str) -> tuple[float, float]:
    command = ["redis-benchmark", "-s", socket, "--csv", "-r", "10000", "-n", str(REQUESTS)]
    row = next(csv.DictReader(output_of(command + ["-t", "set"]).splitlines()))
    return float(row["rps"]), float(row["p99_latency_ms"])


def with_spread(values: tuple[float, ...], form: str) -> tuple[str, str]:
    return f"{statistics.median(values):{form}}", f"{min(values):{form}} to {max(values):{form}}"


def redis(bench: Bench) -> None:
    """Redis's throughput and p99 latency alone, under profd and under perf; it has no target"""
    socket = str(bench.work / "redis.sock")
    server = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    recorders: dict[str, Callable[[], AbstractContextManager[object]]] = {
        "alone": nullcontext,
        "under profd": lambda: profd(bench),
        "under perf's DWARF mode": lambda: running(PERF, bench.work / "perf.log"),
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in recorders}
    with running(server + ["--dir", str(bench.work)], bench.work / "redis.log"):
        time.sleep(1)
        for _ in range(ROUNDS):
            for name, recorder in recorders.items():
                with recorder():
                    throughput_and_p99(socket)  # The recorder reads its first binaries meanwhile.
                    runs[name].append(throughput_and_p99(socket))
    for name, results in runs.items():
        rates, latencies = zip(*results)
        bench.row(f"Redis {name}, requests a second", *with_spread(rates, ",.0f"))
        bench.row("  p99 latency, ms", *with_spread(latencies, ".3f"))
