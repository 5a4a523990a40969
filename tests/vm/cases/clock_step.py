"""After the wall clock steps, --last is unaffected and wall times stay right."""

from harness.guest import Guest
from harness.recording import holes

HOUR = 3600
HISTORY = "/var/lib/profd/history"


def step(guest: Guest, seconds: int) -> None:
    guest.afterwards(f"systemctl stop profd; rm -rf {HISTORY}; date -s '{-seconds:+} seconds'")
    known = len(holes(guest.recent_holes(), "clock_step"))
    guest.run(f"date -s '{seconds:+} seconds'")
    guest.wait_for("the step", lambda: len(holes(guest.recent_holes(), "clock_step")) > known)


def timed(guest: Guest, command: str) -> str:
    """Runs it, and gives its window by the wall clock of the time."""
    start, end = guest.run(f"date +%s.%3N; {command} >/dev/null; date +%s.%3N").split()
    return f"--since @{start} --until @{end}"


def run(guest: Guest) -> None:
    guest.start_profd()
    timed(guest, "spin_a 500")
    step(guest, 2 * HOUR)
    later = timed(guest, "spin_b 500")

    recording = guest.snapshot("last.folded")
    recording.expect("hot_a", "spin_a")
    recording.expect("hot_b", "spin_b")
    (jump,) = recording.holes("clock_step")
    assert abs(int(jump["count"]) / 1e9 - 2 * HOUR) < 60, jump
    recording = guest.snapshot("later.folded", window=later)
    recording.expect("hot_b", "spin_b")
    recording.expect_none("hot_a")

    step(guest, -HOUR)
    latest = timed(guest, f"{guest.alias('spin_a', 'latest')} 500")
    recording = guest.snapshot("latest.folded", window=latest)
    recording.expect("hot_a", "latest")
    recording.expect_none("hot_.", "spin_.")
    recording = guest.snapshot("all.folded")
    for comm in ("spin_a", "spin_b", "latest"):
        recording.expect("hot_.", comm)
