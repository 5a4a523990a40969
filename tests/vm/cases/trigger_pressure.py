"""Programs that queue for one CPU fire a pressure trigger."""

from harness.guest import Guest

TRIGGER = """[[trigger]]
name = "crowded"
when = "cpu_pressure"
cgroup = "/system.slice/crowd.service"
above = 50
for = "2s"
before = "5s"
after = "1s"
"""


def run(guest: Guest) -> None:
    guest.start_profd(TRIGGER)
    guest.start_unit("crowd", "taskset -c 4 sh -c 'spin_a 600000 & spin_b 600000'")
    capture = guest.wait_for_capture("crowded")
    guest.run("systemctl stop crowd")
    recording = guest.download(capture, "crowded.folded")
    recording.expect("hot_a", "spin_a")
    recording.expect("hot_b", "spin_b")
    assert len(guest.captures("crowded")) == 1
