"""The same on a kernel that does not describe its types."""

from cases.waits_no_bpf import check
from harness.guest import Guest

FULL = True


def run(guest: Guest) -> None:
    check(guest, "TemporaryFileSystem=/sys/kernel/btf:ro", "CONFIG_DEBUG_INFO_BTF")
