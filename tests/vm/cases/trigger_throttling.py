"""A cgroup that keeps hitting its CPU quota leaves exactly one capture, with the lead-up."""

from harness.guest import Guest

TRIGGER = """[[trigger]]
name = "api-throttled"
when = "throttling"
cgroup = "/system.slice/api.service"
above = 25
for = "2s"
before = "2m"
after = "2s"
"""


def run(guest: Guest) -> None:
    # The cgroup comes after the daemon, as it does at boot.
    guest.start_profd(TRIGGER)
    guest.run(f"{guest.alias('spin_a', 'lead_up')} 500")
    assert not guest.captures("api-throttled")
    guest.start_unit("api", f"{guest.alias('spin_b', 'api')} 600000", "-p CPUQuota=10%")
    capture = guest.wait_for_capture("api-throttled")

    guest.run("sleep 4")
    recording = guest.download(capture, "throttled.folded")
    recording.expect("hot_a", "lead_up")
    recording.expect("hot_b", "api")
    assert len(guest.captures("api-throttled")) == 1
