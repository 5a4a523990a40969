"""A deadlock leaves exactly one capture, which shows the cycle. An idle pool leaves none."""

from harness.guest import Guest
from harness.recording import Json
from harness.waits import (
    UNLIMITED,
    cycles,
    deadlocked,
    mismatches,
    play,
    wait_for_passes,
    wait_for_threads,
)

TRIGGER = """[[trigger]]
name = "{0}-blocked"
when = "blocked"
cgroup = "/system.slice/{0}.service"
for = "2s"
before = "1m"
after = "2s"
"""


def triggers(guest: Guest) -> dict[str, Json]:
    return {trigger["name"]: trigger for trigger in guest.status()["triggers"]}


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED + TRIGGER.format("bank") + TRIGGER.format("pool"), stacks="unwind")
    play(guest, "pool", "wait_pool waiters 8")
    # A capture keeps stacks as they were, so the unwind rules must be there before it.
    wait_for_threads(guest, deadlocked(play(guest, "other", "wait_locks deadlock")))
    guest.run("systemctl stop other")
    bank = play(guest, "bank", "wait_locks deadlock 4")
    capture = guest.wait_for_capture("bank-blocked")
    guest.afterwards(f"profctl rm {capture['id']}")

    wait_for_passes(guest, 30)
    state = triggers(guest)
    assert (state["bank-blocked"]["value"], state["pool-blocked"]["value"]) == (3, 0), state
    assert len(guest.captures("bank-blocked")) == 1 and not guest.captures("pool-blocked")
    guest.run("systemctl stop bank")
    dump = guest.profctl(f"threads --capture {capture['id']}")
    assert cycles(dump) == [sorted([bank["transfer"], bank["audit"]])], dump.get("deadlocks")
    assert not (wrong := mismatches(dump, deadlocked(bank))), wrong
