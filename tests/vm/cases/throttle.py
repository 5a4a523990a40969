"""A lowered perf_event_max_sample_rate, while recording and at the start, is declared."""

from harness.guest import Guest
from harness.recording import holes

SETTINGS = 'sampling.cpus = "2"'
LIMIT = 100


def run(guest: Guest) -> None:
    guest.start_profd(SETTINGS, frequency=999)
    since = f"--since @{guest.run('date +%s.%3N')}"
    # The load is running already, since the daemon soon slows down to end the throttling.
    guest.start_until_ready("load", "taskset -c 2 spin_b 600000")
    guest.sysctl("kernel.perf_event_max_sample_rate", LIMIT)
    guest.wait_for("throttling", lambda: holes(guest.recent_holes(), "throttled"))
    guest.run("systemctl stop load; taskset -c 2 spin_a 500")
    assert int(guest.status()["throttles_total"]) > 0
    recording = guest.snapshot("throttled.folded", window=since)
    recording.expect("hot_a", "spin_a")
    assert {hole["cpu"] for hole in recording.holes("throttled")} == {2}, recording.summary
    assert guest.strict_status(since) == 4

    # Opening events above the limit is refused by the kernel.
    guest.start_profd(SETTINGS, frequency=999)
    guest.run("taskset -c 2 spin_a 500")
    status = guest.status()
    assert 0 < status["sampling"]["frequency"] <= LIMIT, status["sampling"]
    assert "perf_event_max_sample_rate" in str(status["warnings"]), status["warnings"]
    recording = guest.snapshot("lowered.folded")
    recording.expect("hot_a", "spin_a")
    assert recording.holes("lower_frequency"), recording.summary
