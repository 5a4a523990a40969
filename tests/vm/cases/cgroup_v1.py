"""The same on a host with cgroup v1 alone."""

from cases.cgroup_v2 import check
from harness.guest import Guest

FULL = True
KERNEL_ARGUMENTS = "systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1"


def run(guest: Guest) -> None:
    assert not guest.succeeds("grep cgroup2 /proc/mounts")
    check(guest, "/sys/fs/cgroup/perf_event")
