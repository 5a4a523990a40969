"""Nor does a process whose mmap lock stays held, whether profd starts before or after that."""

from cases.waits_stalled import FAULT, check_unharmed, stall
from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, wait_for_threads

FULL = True
TIMED_OUT = 124


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    # The program's file cannot be found through a process that holds its lock.
    wait_for_threads(guest, {stall(guest, "pages")["toucher"]: Wait("memory", "touch_the_page")})
    guest.run("systemctl stop stalled")
    tids = stall(guest, "mmap_lock")
    read = f"timeout 1 cat /proc/{tids['mapper']}/cmdline"
    guest.wait_for("the lock to be held", lambda: guest.attempt(read).status == TIMED_OUT)
    threads = (
        (tids["toucher"], "memory", "touch_the_page", FAULT),
        (tids["mapper"], "disk", "map_again", ".*sys_mmap.* fuse_file_mmap"),
        (tids["queued"], "memory", "queue_for_the_lock", ".*(mmap|munmap).*"),
    )
    check_unharmed(guest, {tid: Wait(why, f"{user} {kernel}") for tid, why, user, kernel in threads})

    # Its mappings cannot be read now, so only the kernel's frames have names.
    guest.start_profd(UNLIMITED, stacks="unwind")
    check_unharmed(guest, {tid: Wait(why, kernel) for tid, why, _, kernel in threads})
    assert guest.attempt(read).status == TIMED_OUT
