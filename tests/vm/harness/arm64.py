"""What the cases for the arm64 guest share."""

import re

from harness.guest import Guest
from harness.recording import Recording

ARM64 = ("arm64-6.1", "arm64-6.12")
IN_KERNEL = re.compile(r"^.*\b(el0t_64_(sync|irq)|ret_from_fork)( |$)")


def install_workload(guest: Guest, name: str, names: list[str]) -> None:
    """Each of the other names is a command name by which to tell samples."""
    guest.write(f"/usr/local/bin/{name}", (guest.build / "workloads" / name).read_bytes(), "755")
    guest.run("\n".join(f"ln -sf {name} /usr/local/bin/{other}" for other in names))


def paths_of(recording: Recording, comm: str) -> list[str]:
    """Each sample's user frames, leaf first, in one line."""
    stacks = ([f.function for f in s.frames] for s in recording.samples() if s.comm == comm)
    paths = (IN_KERNEL.sub("", " ".join(stack)) for stack in stacks)
    return [path for path in paths if path]
