"""With tracking.text_poke, and only then, toggling a static key is recorded."""

from harness.guest import Guest

TOGGLE = "sysctl kernel.sched_schedstats=1 kernel.sched_schedstats=0"


def pokes_after_toggle(guest: Guest, name: str) -> int:
    guest.run(f"{TOGGLE}; spin_a 500")
    recording = guest.snapshot(name)
    # A second dummy event must not disturb the one that tracks processes.
    recording.expect("hot_a", "spin_a")
    return recording.perf("script", "--show-text-poke-events").count("PERF_RECORD_TEXT_POKE")


def run(guest: Guest) -> None:
    guest.use_profd()
    assert pokes_after_toggle(guest, "off.tar.zst") == 0
    guest.use_profd("tracking.text_poke = true")
    assert pokes_after_toggle(guest, "on.tar.zst") >= 2
