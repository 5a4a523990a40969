"""A stack or a fault in a page that FUSE never delivers holds up neither passes nor a stop."""

from harness.guest import Guest
from harness.waits import (
    UNLIMITED,
    Wait,
    deadlocked,
    play,
    stop_promptly,
    wait_for_passes,
    wait_for_threads,
)

FAULT = "asm_exc_page_fault filemap_fault"


def check_unharmed(guest: Guest, victims: dict[int, Wait]) -> None:
    """Ends with profd stopped. The bystander is new, so its stacks are read during the trouble."""
    waits = victims | deadlocked(play(guest, "bystander", "wait_locks deadlock"))
    wait_for_threads(guest, waits)
    wait_for_passes(guest, 10)
    stop_promptly(guest)
    guest.run("systemctl stop bystander")


def stall(guest: Guest, scene: str) -> dict[str, int]:
    guest.run("modprobe fuse")
    return play(guest, "stalled", f"guest_stall {scene}")


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    tids = stall(guest, "pages")
    victims = {
        tids["toucher"]: Wait("memory", f"touch_the_page {FAULT}"),
        tids["sleeper"]: Wait("sleep", "sleep_on_the_file .*sys_pause"),
    }
    check_unharmed(guest, victims)
    assert guest.run("grep '^read ' /run/stalled.out") == "read 0", "another page was asked for"
