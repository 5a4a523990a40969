"""On a host with cgroup v1 alone, waits have their unit, and a frozen thread is stopped."""

from cases import cgroup_v1
from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, by_tid, deadlocked, play, wait_for_threads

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

    tid = play(guest, "frozen", "wait_peers nap")["waiter"]
    freezer = "/sys/fs/cgroup/freezer/cold"
    guest.afterwards(f"echo THAWED >{freezer}/freezer.state; echo {tid} >{freezer}/../tasks; rmdir {freezer}")
    guest.run(f"mkdir {freezer}; echo {tid} >{freezer}/tasks; echo FROZEN >{freezer}/freezer.state")
    wait_for_threads(guest, {tid: Wait("stopped")}, "--unit frozen")
