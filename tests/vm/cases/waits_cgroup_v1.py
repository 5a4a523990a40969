"""Waits have their unit on a host with cgroup v1 alone."""

from cases import cgroup_v1
from harness.guest import Guest
from harness.waits import UNLIMITED, by_tid, deadlocked, play, wait_for_threads

FULL = True
KERNEL_ARGUMENTS = cgroup_v1.KERNEL_ARGUMENTS


def run(guest: Guest) -> None:
    assert not guest.succeeds("grep cgroup2 /proc/mounts")
    older = play(guest, "older", "wait_locks deadlock")
    guest.start_profd(UNLIMITED, stacks="unwind")
    newer = play(guest, "newer", "wait_locks deadlock")
    for unit, tids in (("older", older), ("newer", newer)):
        threads = by_tid(wait_for_threads(guest, deadlocked(tids), f"--unit {unit}"))
        assert {thread["cgroup"] for thread in threads.values()} == {f"/system.slice/{unit}.service"}
