"""The same on a host with both cgroup versions."""

from cases.cgroup_v2 import check
from harness.guest import Guest

FULL = True
KERNEL_ARGUMENTS = "systemd.unified_cgroup_hierarchy=0"


def run(guest: Guest) -> None:
    guest.run("mountpoint /sys/fs/cgroup/unified")
    check(guest, "/sys/fs/cgroup/perf_event")
