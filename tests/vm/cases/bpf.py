"""BPF programs from before and after the start keep their names once unloaded."""

from harness.guest import Guest


def load(guest: Guest, name: str) -> None:
    guest.start_until_ready(name, f"{guest.alias('guest_load', name)} bpf {name} 1000")


def run_and_unload(guest: Guest, name: str) -> None:
    guest.run(f"systemctl kill --signal USR1 {name}")
    guest.wait_for("the unload", lambda: not guest.succeeds(f"systemctl is-active {name}"))


def run(guest: Guest) -> None:
    load(guest, "early")
    guest.start_profd()
    run_and_unload(guest, "early")
    load(guest, "late")
    run_and_unload(guest, "late")
    for name in ("bpf.folded", "bpf.data"):
        recording = guest.snapshot(name)
        for program, other in (("early", "late"), ("late", "early")):
            recording.expect(f"bpf_prog_[0-9a-f]+_{program}", program)
            recording.expect_none(f"bpf_prog_.*_{program}", other)
