"""What the cases for the arm64 guest share."""

from harness.guest import Guest
from harness.recording import Recording

ARM64 = ("arm64-6.1", "arm64-6.12")


def install_workload(guest: Guest, name: str, names: list[str]) -> None:
    """Each of the other names is a command name by which to tell samples."""
    guest.write(f"/usr/local/bin/{name}", (guest.build / "workloads" / name).read_bytes(), "755")
    guest.run("\n".join(f"ln -sf {name} /usr/local/bin/{other}" for other in names))


def paths_of(recording: Recording, comm: str) -> list[str]:
    """Each sample's user frames, leaf first, in one line."""
    stacks = ([f.function for f in s.frames if not f.in_kernel] for s in recording.samples() if s.comm == comm)
    return [" ".join(stack) for stack in stacks if stack]
