"""Waits for a mutex, a file lock and a pipe have their stacks and holders, in a container too."""

from harness.arm64 import ARM64
from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, by_tid, cycles, deadlocked, play, wait_for_threads

KERNELS = ("6.1", "6.12", *ARM64)
CONTAINED = "unshare --pid --fork --kill-child"
# The first process of a pid namespace ignores SIGTERM.
KILL = "-p KillSignal=KILL"


def on_the_host(guest: Guest, unit: str, tids: dict[str, int]) -> dict[str, int]:
    listing = guest.run(
        f"for tid in $(</sys/fs/cgroup/system.slice/{unit}.service/cgroup.threads); do\n"
        "grep ^NSpid /proc/$tid/status; done"
    )
    rows = [line.split()[1:] for line in listing.splitlines()]
    outer = {int(row[1]): int(row[0]) for row in rows if len(row) == 2}
    return {role: outer[tid] for role, tid in tids.items()}


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    guest.afterwards("rm -f /run/*.lock")
    bank = play(guest, "bank", "wait_locks deadlock")
    inner = play(guest, "boxed", f"{CONTAINED} wait_locks deadlock", KILL)
    boxed = on_the_host(guest, "boxed", inner)
    waits = deadlocked(bank) | deadlocked(boxed)
    for unit, command, reason, stack in (
        ("flock", "wait_locks file /run/whole.lock", "lock", "main lock_the_file .*sys_flock"),
        ("range", "wait_locks range /run/part.lock", "lock", "main lock_a_range .*sys_fcntl"),
        ("pipe", "wait_peers full_pipe", "pipe", "main write_the_log .*pipe_write"),
    ):
        tids = play(guest, unit, command)
        waits[tids["waiter"]] = Wait(reason, stack, tids["holder"])

    dump = wait_for_threads(guest, waits)
    assert by_tid(dump)[boxed["audit"]]["cgroup"] == "/system.slice/boxed.service"
    wanted = sorted(sorted([tids["transfer"], tids["audit"]]) for tids in (bank, boxed))
    guest.wait_for("both cycles", lambda: cycles(guest.profctl("threads --reason lock")) == wanted)
