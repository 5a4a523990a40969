"""A thread in fsync waits for the disk."""

from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, play, wait_for_threads


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    guest.afterwards("rm /var/tmp/journal")
    tid = play(guest, "db", "wait_peers fsync /var/tmp/journal")["waiter"]
    wait = Wait("disk", "main commit_the_journal .*sys_fsync")
    wait_for_threads(guest, {tid: wait}, "--unit db")

    rows = guest.profctl("top --waits --last 1m --unit db --reason disk")["top"]["rows"]
    assert rows[0]["name"] == "commit_the_journal", rows
