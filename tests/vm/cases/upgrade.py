"""The package replaces that of release 0.1.0, and keeps its state. Going back destroys nothing."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.guest import CONFIG, Guest
from harness.package import CACHE, GUEST_PACKAGE, INSTALL, SOURCE, purge

FULL = True
RELEASED = "1225535666bdc1bb4b554ed2a3ab4d86d0375f5f"


def released_package() -> Path:
    """That release builds only on Debian 12, so it gets a root of its own."""
    package = CACHE / f"{RELEASED}.deb"
    if not package.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        script = f"""mkdir /old; tar -xf /old.tar -C /old; cd /old; deploy/install-deps.sh
            cmake -B build -G Ninja; ninja -C build -j "$(nproc)"
            DPKG_DEB_COMPRESSOR_TYPE=none deploy/deb/build.sh build /packages"""
        with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
            in_root = [str(SOURCE / "tests/fresh-root.sh"), "--root", root]
            archive = ["git", "-C", str(SOURCE), "archive", "-o", f"{root}/old.tar", RELEASED]
            for command in ([*in_root, "true"], archive, [*in_root, script]):
                subprocess.run(command, check=True)
            (built,) = Path(root).glob("packages/*.deb")
            shutil.move(built, package)
    return package


def run(guest: Guest) -> None:
    purge(guest)
    guest.afterwards("rm /root/released.deb; dpkg --purge profd")
    guest.write("/root/released.deb", released_package().read_bytes())
    guest.run(f"{INSTALL} /root/released.deb; test ! -e /usr/lib/profd; usermod -G profd member")
    guest.configure('labels.rack = "r7"')
    guest.write("/etc/profd/conf.d/row.toml", 'labels.row = "b"\n')
    settings = guest.run("grep -r . /etc/profd")
    guest.run("systemctl restart profd; spin_a 1000")
    # A capture has only the names that had been read by then.
    folded = "profctl --timeout 5m snapshot --last 30m --format folded -o -"
    guest.wait_for("the workload's names", lambda: "hot_a" in guest.run(folded))
    capture = guest.run("profctl --timeout 5m snapshot --last 30m --keep")
    pid = guest.unit_property("MainPID")

    # Ansible and apt's repositories take only a higher version for an upgrade.
    guest.run(f"dpkg --compare-versions $(dpkg-deb -f {GUEST_PACKAGE} Version) gt 0.1.0-1")
    guest.run(f"{INSTALL} --force-confold {GUEST_PACKAGE}; rm -f {CONFIG}.dpkg-dist")
    assert guest.unit_property("MainPID") not in (pid, "0")
    assert guest.run("systemctl is-enabled profd; id -u profd-command") == "enabled\n2107000001"
    assert guest.run("grep -r . /etc/profd") == settings
    assert guest.status()["labels"] == {"rack": "r7", "row": "b"}
    guest.run("runuser -u member -- profctl status")
    (kept,) = guest.captures()
    assert kept["id"] == capture, kept
    guest.download(kept, "kept.folded").expect("hot_a", "spin_a")
    guest.snapshot("history.folded").expect("hot_a", "spin_a")

    guest.run("spin_b 1000")
    guest.wait_for("the second workload's names", lambda: "hot_b" in guest.run(folded))
    guest.run("profctl --timeout 5m snapshot --last 30m --keep")
    go_back_and_forth(guest)
    assert len(guest.captures()) == 2
    for kept in guest.captures():
        guest.download(kept, "kept.folded").expect("hot_a", "spin_a")
    guest.snapshot("again.folded").expect("hot_b", "spin_b")


def go_back_and_forth(guest: Guest) -> None:
    guest.run("systemctl stop profd")
    # The catalog is rebuilt from the segments, and age files are rewritten all the time.
    stored = "find /var/lib/profd -type f -name '*.seg' -o -name '*.sym?' -o -name capture"
    sums = guest.run(f"{stored} | xargs sha256sum")
    guest.run(f"{INSTALL} --force-confold /root/released.deb; systemctl restart profd; spin_a 1000")
    assert guest.run("profd --version") == "profd 0.1.0"
    assert guest.status()["recording"]
    guest.run("profctl --timeout 5m snapshot --last 30m -o /dev/null; systemctl stop profd")
    guest.run("sha256sum --check --quiet", sums.encode() + b"\n")
    guest.run(f"{INSTALL} --force-confold {GUEST_PACKAGE}; rm -f {CONFIG}.dpkg-dist")
    guest.run("systemctl restart profd")
