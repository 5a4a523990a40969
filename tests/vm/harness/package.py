"""Packages a build, and sets a guest up with it."""

import os
import subprocess
import tempfile
from pathlib import Path

from harness.guest import Guest

SOURCE = Path(__file__).resolve().parents[3]
PORTABLE_WORKLOADS = ("spin_a", "spin_b", "wait_locks", "wait_peers", "wait_pool")
WORKLOADS = {
    "amd64": (*PORTABLE_WORKLOADS, "guest_load", "guest_stall"),
    "arm64": PORTABLE_WORKLOADS,
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "profd"
GUEST_PACKAGE = "/root/profd.deb"
INSTALL = "dpkg --force-unsafe-io --install"


def build_package(build: Path, folder: Path, revision: int = 1, kind: str = "DEB") -> Path:
    # Unpacking is slow under emulation. The date makes equal builds give equal files.
    options = ["-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none", "-D", f"PROFD_REVISION={revision}"]
    environment = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = ["cpack", "--config", f"{build}/CPackConfig.cmake", "-G", kind, "-B", scratch]
        subprocess.run(command + options, env=environment, stdout=subprocess.DEVNULL, check=True)
        (package,) = Path(scratch).glob("profd*")
        return package.replace(folder / package.name)


def documented(first_words: str) -> str:
    """The block of commands in docs/operations.md that starts so."""
    text = (SOURCE / "docs/operations.md").read_text()
    return first_words + text.split(f"```sh\n{first_words}")[1].split("```")[0]


def provision(guest: Guest) -> None:
    for name in WORKLOADS[guest.machine.architecture]:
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
