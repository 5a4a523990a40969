"""After a suspend to RAM the sleep is declared, and every CPU is sampled again."""

from harness.guest import Guest
from harness.recording import holes

FULL = True


def run(guest: Guest) -> None:
    guest.use_profd()
    guest.run("spin_a 500; rtcwake --mode mem --seconds 15")
    (sleep,) = guest.wait_for("the sleep", lambda: holes(guest.recent_holes(), "suspended"))
    assert int(sleep["count"]) > 1e9, sleep
    guest.wait_for_sampling("0-7")

    start = guest.run("date +%s.%3N")
    for cpu in (0, 5):
        guest.run(f"taskset -c {cpu} {guest.alias('spin_b', f'on_{cpu}')} 500")
    recording = guest.snapshot("awake.folded", window=f"--since @{start}")
    recording.expect("hot_b", "on_0")
    recording.expect("hot_b", "on_5")
    recording.expect_none("hot_a")
    guest.snapshot("all.folded").expect("hot_a", "spin_a")
