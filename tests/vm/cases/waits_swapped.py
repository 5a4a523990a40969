"""A process that is swapped out still shows, and stays out, whether profd starts before or after."""

from cases.waits_stalled import check_unharmed
from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, deadlocked, play, wait_for_passes, wait_for_threads

FULL = True
SWAP = "/var/tmp/swap"


def kibibytes(guest: Guest, tid: int, field: str) -> int:
    return int(guest.run(f"grep ^{field}: /proc/{tid}/status").split()[1])


def swap_out(guest: Guest, unit: str, tid: int) -> int:
    def reclaim() -> bool:
        guest.attempt(f"echo 1G >/sys/fs/cgroup/system.slice/{unit}.service/memory.reclaim")
        return kibibytes(guest, tid, "RssAnon") == 0

    guest.wait_for("all of it to be swapped out", reclaim)
    return kibibytes(guest, tid, "VmSwap")


def run(guest: Guest) -> None:
    guest.afterwards(f"swapoff {SWAP}; rm {SWAP}")
    guest.run(f"fallocate -l 64M {SWAP}; chmod 600 {SWAP}; mkswap {SWAP}; swapon {SWAP}")
    guest.use_profd(UNLIMITED, stacks="unwind")
    tids = play(guest, "swapped", "wait_locks deadlock")
    wait_for_threads(guest, deadlocked(tids))
    tid = tids["audit"]

    swapped = swap_out(guest, "swapped", tid)
    wait_for_passes(guest, 3)
    check_unharmed(guest, deadlocked(tids))
    assert kibibytes(guest, tid, "VmSwap") == swapped

    # A new profd can read neither the mutexes nor the stacks.
    victims = {tid: Wait("lock", ".*sys_futex") for tid in tids.values()}
    # Nor does it fetch an interpreter's arguments, for the name of its script.
    guest.write("/run/nap.sh", "echo shell $$; echo ready; sleep 1h & wait\n")
    shell = play(guest, "shell", "bash /run/nap.sh")["shell"]
    shell_swapped = swap_out(guest, "shell", shell)
    guest.start_profd(UNLIMITED, stacks="unwind")
    check_unharmed(guest, victims)
    assert kibibytes(guest, shell, "VmSwap") == shell_swapped
    assert kibibytes(guest, tid, "VmSwap") == swapped
