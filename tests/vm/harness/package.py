"""Packages a build, and sets a guest up with it."""

import os
import subprocess
from pathlib import Path

from harness.guest import Guest

SOURCE = Path(__file__).resolve().parents[3]
WORKLOADS = (
    *("spin_a", "spin_b", "guest_load", "guest_stall"),
    *("wait_locks", "wait_peers", "wait_pool"),
)
GUEST_PACKAGE = "/root/profd.deb"
INSTALL = "dpkg --force-unsafe-io --install"


def build_package(build: Path, folder: Path, revision: int = 1) -> Path:
    # Unpacking is slow under emulation. The date makes equal builds give equal files.
    environment = {"DPKG_DEB_COMPRESSOR_TYPE": "none", "SOURCE_DATE_EPOCH": "1700000000"}
    command = [str(SOURCE / "deploy/deb/build.sh"), str(build), str(folder), str(revision)]
    return Path(subprocess.check_output(command, env=os.environ | environment, text=True).strip())


def provision(guest: Guest) -> None:
    for name in WORKLOADS:
        program = (guest.build / "workloads" / name).read_bytes()
        guest.write(f"/usr/local/bin/{name}", program, mode="755")
    package = guest.package.read_bytes()
    if guest.succeeds(f"test -e /usr/bin/profd; cmp - {GUEST_PACKAGE}", package):
        return
    guest.write(GUEST_PACKAGE, package)
    guest.run("mkdir -p /etc/profd")
    guest.configure()
    guest.run(f"{INSTALL} --force-confold {GUEST_PACKAGE}")
    guest.run("id member || { useradd -m member; useradd -m outsider; }; usermod -G profd member")


def purge(guest: Guest) -> None:
    """For a case that installs profd in its own way."""
    guest.still_installed = False
    guest.run("dpkg --purge profd")
