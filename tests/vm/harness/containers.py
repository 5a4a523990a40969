"""An image for container runtimes, and what profd knows of their containers."""

from harness.guest import Guest
from harness.recording import Json

IMAGE = "localhost/shop:1"
ROOT = "/run/shop.tar"
SPIN = "/usr/local/bin/spin_a"
SECRET = "hunter2-in-the-environment"


def pack_root(guest: Guest) -> None:
    """A root with only the workload, sleep, and their libraries."""
    guest.afterwards(f"rm -f {ROOT}")
    guest.run(f"tar -chf {ROOT} {SPIN} /usr/bin/sleep $(ldd {SPIN} | grep -o '/[^ ]*')")


def containers(guest: Guest, arguments: str) -> list[Json]:
    """Those in which the workload ran, and that pass a filter."""
    top = guest.profctl(f"top --last 30m --by container --function hot_a {arguments}")["top"]
    return [row.get("container", {}) for row in top.get("rows", [])]


def expect_only(guest: Guest, arguments: str, **expected: str) -> None:
    found = containers(guest, arguments)
    assert [{key: one[key] for key in one if one[key]} for one in found] == [expected], found
