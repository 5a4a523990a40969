"""A full disk shows in the status, does not stop recording, and is recovered from."""

from harness.guest import Guest

FILL = "fallocate -l 100G /filler || true; cat /dev/zero >/filler.rest || true"
FREE = "rm -f /filler /filler.rest; sync"


def degraded(guest: Guest) -> bool:
    return bool(guest.status()["history"].get("degraded_reason"))


def run(guest: Guest) -> None:
    guest.use_profd()
    pid = guest.status()["pid"]
    guest.afterwards(FREE)
    guest.run(FILL)
    guest.wait_for("the full disk to show", lambda: degraded(guest))
    guest.run("spin_a 1000")
    guest.snapshot("full.folded").expect("hot_a", "spin_a")

    guest.run(FREE)
    guest.wait_for("the recovery", lambda: not degraded(guest))
    guest.run("spin_b 500")
    assert guest.status()["pid"] == pid
    guest.run("systemctl restart profd")
    guest.snapshot("recovered.folded").expect("hot_b", "spin_b")
