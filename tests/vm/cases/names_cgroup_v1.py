"""The same as names_docker on a host with cgroup v1 alone, where Docker makes cgroups itself."""

from cases import cgroup_v1, names_docker
from harness.guest import Guest

FULL = True
KERNEL_ARGUMENTS = cgroup_v1.KERNEL_ARGUMENTS


def run(guest: Guest) -> None:
    names_docker.run(guest)
