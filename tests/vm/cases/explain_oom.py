"""`explain` names the victim of an OOM kill, and the function that took the memory."""

from cases.explain_quota import SERVICE, expect_cause, run_normally
from harness.guest import Guest


def run(guest: Guest) -> None:
    run_normally(guest, "leak", "-p MemoryMax=128M -p MemorySwapMax=0")
    guest.run(f"systemctl kill --signal USR1 {SERVICE}")
    guest.wait_for("the kill", lambda: not guest.succeeds(f"systemctl is-active {SERVICE}"))
    assert "Memory cgroup out of memory" in guest.journal()
    expect_cause(guest, "oom", "remember_session", effects=("memory", "cpu"))
