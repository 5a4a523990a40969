"""`explain` names memory when a limit makes a service fault its file in again and again."""

from cases.explain_quota import expect_cause, limit, run_normally
from harness.guest import Guest

FULL = True
CACHE = "/var/tmp/explain-cache"


def run(guest: Guest) -> None:
    guest.afterwards(f"rm {CACHE}")
    run_normally(guest, f"cache {CACHE}")
    limit(guest, "MemoryMax=16M")
    guest.run("sleep 12")
    limit(guest, "MemoryMax=infinity")
    expect_cause(guest, "memory", "look_up", effects=("cpu", "disk"))
