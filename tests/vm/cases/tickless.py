"""A busy CPU that runs without the tick is sampled, and its windows are complete."""

from harness.guest import Guest

FULL = True
KERNEL_ARGUMENTS = "nohz_full=2-3 isolcpus=3"
# The kernel pauses an event after this many samples without a tick: its limit over its 250 Hz.
SAMPLES_A_TICK = 40


def run(guest: Guest) -> None:
    guest.sysctl("kernel.perf_event_max_sample_rate", SAMPLES_A_TICK * 250)
    guest.start_until_ready("load", "taskset -c 2 spin_a 600000")
    guest.start_profd('sampling.cpus = "2"\nwaits.frequency = 0')
    since = f"--since @{guest.run('date +%s.%3N')}"
    enough = 10 * SAMPLES_A_TICK
    guest.wait_for("samples", lambda: int(guest.status().get("samples_total", 0)) > enough)
    recording = guest.snapshot("tickless.folded", window=since)
    recording.expect("hot_a", "spin_a")
    assert not recording.holes("throttled"), recording.summary
    assert int(guest.status().get("throttles_total", 0)) == 0
