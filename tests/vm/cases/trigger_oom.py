"""OOM kills leave exactly one capture, with the lead-up."""

from harness.guest import Guest

TRIGGER = '[[trigger]]\nname = "oom"\nwhen = "oom_kill"\nbefore = "2m"\nafter = "2s"'
# tail keeps the endless line in memory.
HOG = "systemd-run --quiet --wait --collect -p MemoryMax=16M tail /dev/zero"


def run(guest: Guest) -> None:
    guest.start_profd(TRIGGER)
    guest.run(f"{guest.alias('spin_a', 'before_oom')} 500")
    assert not guest.captures("oom")
    assert not guest.succeeds(HOG)
    capture = guest.wait_for_capture("oom")
    assert capture["cause"] == "CAUSE_TRIGGER", capture

    assert not guest.succeeds(HOG)
    guest.run("sleep 3")
    guest.download(capture, "oom.folded").expect("hot_a", "before_oom")
    assert len(guest.captures("oom")) == 1
