"""`explain` names a CPU quota that is set on a running service."""

import re

from harness.guest import Guest
from harness.waits import UNLIMITED

SERVICE = "api"
ALWAYS_TRUE = {"stall", "dip", "cpu_wait", "steal"}


def run_normally(guest: Guest, arguments: str, options: str = "") -> None:
    """Starts the service, and then a recording of its ordinary work."""
    program = "/usr/local/bin/guest_service"
    guest.write(program, (guest.build / "workloads/guest_service").read_bytes(), mode="755")
    guest.start_until_ready(SERVICE, f"{guest.alias(program, SERVICE)} {arguments}", options)
    guest.start_profd(UNLIMITED, frequency=99, stacks="unwind")
    guest.wait_for("names", lambda: guest.snapshot("warm.folded").count("serve_request", SERVICE))
    guest.run("sleep 20")


def limit(guest: Guest, setting: str) -> None:
    guest.run(f"systemctl set-property --runtime {SERVICE} {setting}")


def expect_cause(guest: Guest, kind: str, function: str, effects: tuple[str, ...] = ()) -> None:
    """Judges only the service's findings, since the test's own commands are real activity."""
    guest.run("sleep 4")
    findings = guest.profctl("explain --last 5m").get("findings", [])
    ours = [finding for finding in findings if finding.get("process") == SERVICE]
    assert ours, findings
    assert ours[0]["kind"] == kind, ours
    assert re.fullmatch(function, ours[0].get("function", "")), ours
    assert {finding["kind"] for finding in ours} <= {kind, *effects, *ALWAYS_TRUE}, ours
    assert ours[0]["command"].startswith("profctl "), ours
    guest.run(ours[0]["command"])


def run(guest: Guest) -> None:
    # On a CPU of its own, or profd's start would hold it back, and its recovery would be a finding.
    run_normally(guest, "plain", "-p CPUAffinity=3")
    limit(guest, "CPUQuota=10%")
    guest.run("sleep 12")
    limit(guest, "CPUQuota=")
    expect_cause(guest, "quota", "serve_request")
