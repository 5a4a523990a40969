"""What the cases about waiting threads share."""

import re
import time
from dataclasses import dataclass

from harness.guest import Guest
from harness.recording import Json

# Under emulation, the cost limit would allow about one pass a second.
UNLIMITED = "waits.max_cpu_percent = 0\n"
# Far below the 30 s of the watchdog and the 90 s after which systemd kills.
PROMPT_SECONDS = 10


@dataclass
class Wait:
    """What a thread should show."""

    reason: str
    stack: str = ""  # Regular expressions for some of its functions, the outermost first.
    holder: int | None = None

    def matches(self, thread: Json) -> bool:
        frames = iter(thread.get("frames", []))
        return (
            thread["reason"] == self.reason
            and thread.get("holder_tid") == self.holder
            and all(any(re.fullmatch(name, frame) for frame in frames) for name in self.stack.split())
        )


def play(guest: Guest, unit: str, command: str, options: str = "") -> dict[str, int]:
    """Starts a workload that prints "ROLE TID" lines, and gives those once it is ready."""
    guest.start_until_ready(unit, command, options)
    ask = f"grep -qx ready /run/{unit}.out && cat /run/{unit}.out"
    lines = guest.wait_for(f"{unit} to be ready", lambda: guest.attempt(ask).output.decode())
    return {role: int(tid) for role, tid in re.findall(r"^(\w+) (\d+)$", lines, re.MULTILINE)}


def deadlocked(tids: dict[str, int]) -> dict[int, Wait]:
    """The threads of `wait_locks deadlock`, which has no frame pointers."""
    return {
        tids[role]: Wait("lock", f"{caller} take_the_lock .*futex.*", tids[holder])
        for role, caller, holder in (
            ("transfer", "transfer", "audit"),
            ("audit", "audit", "transfer"),
            ("waiter", "wait_for_mutex", "transfer"),
        )
    }


def by_tid(dump: Json) -> dict[int, Json]:
    return {thread["tid"]: thread for thread in dump.get("threads", [])}


def cycles(dump: Json) -> list[list[int]]:
    return sorted(sorted(deadlock["tids"]) for deadlock in dump.get("deadlocks", []))


def mismatches(dump: Json, waits: dict[int, Wait]) -> list[str]:
    threads = by_tid(dump)
    return [
        f"{tid}: wanted {wait}, found {threads.get(tid)}"
        for tid, wait in waits.items()
        if tid not in threads or not wait.matches(threads[tid])
    ]


def wait_for_threads(guest: Guest, waits: dict[int, Wait], arguments: str = "") -> Json:
    """The first answer of `profctl threads` that shows all of these."""
    wrong: list[str] = []

    def probe() -> Json | None:
        dump = guest.profctl(f"threads {arguments}")
        wrong[:] = mismatches(dump, waits)
        return None if wrong else dump

    try:
        return guest.wait_for("the threads", probe)
    except AssertionError as error:
        raise AssertionError("\n".join([str(error), *wrong])) from None


def passes(guest: Guest) -> int:
    return int(guest.status()["waits"].get("passes_total", 0))


def wait_for_passes(guest: Guest, count: int) -> None:
    goal = passes(guest) + count
    guest.wait_for(f"{count} more passes", lambda: passes(guest) >= goal)


def stop_promptly(guest: Guest) -> None:
    assert guest.unit_property("NRestarts") == "0"
    began = time.monotonic()
    guest.run("systemctl stop profd")
    took = time.monotonic() - began
    assert took < PROMPT_SECONDS, f"stopping took {took:.0f} s"
    assert guest.unit_property("Result") == "success"
    # Not pgrep, which reads every command line and so swaps it in.
    assert not guest.succeeds("grep -qs '^profd' /proc/[0-9]*/comm")
