"""A clone builds on the host, and its private prefix records where there is no checkout."""

import os
import subprocess
import tempfile
from pathlib import Path

from harness.guest import Guest
from harness.package import SOURCE, purge
from harness.recording import Recording

FULL = True
PREFIX = "/opt/private"


def build_clone(log: Path) -> bytes:
    """The installed files of HEAD, as a tar archive."""
    # PROFD_WERROR is as in the release preset, so that ccache has the objects.
    script = f"""
        git clone file://{SOURCE} profd
        cd profd
        cmake -B build -G Ninja -DPROFD_WERROR=ON
        cmake --build build --parallel {os.cpu_count()}
        DESTDIR=$PWD/../staged cmake --install build --prefix {PREFIX}
    """
    with tempfile.TemporaryDirectory(prefix="profd-clone-") as folder, log.open("w") as output:
        subprocess.run(["sh", "-ec", script], cwd=folder, stdout=output, stderr=output, check=True)
        staged = Path(folder, "staged")
        assert os.listdir(staged) == ["opt"], "files were installed outside the prefix"
        return subprocess.check_output(["tar", "-cC", staged, "opt"])


def run(guest: Guest) -> None:
    guest.machine.control("stop")
    try:
        archive = build_clone(guest.artifacts / "build.log")
    finally:
        guest.machine.control("cont")
    purge(guest)
    guest.afterwards(f"systemctl disable --now profd; rm -r {PREFIX} /var/lib/profd; groupdel profd")
    guest.afterwards("userdel profd-command")
    guest.run("tar -xC /", archive)
    guest.write(f"{PREFIX}/etc/profd/conf.d/test.toml", 'labels.from = "clone"\n')
    guest.run(f"systemd-sysusers {PREFIX}/lib/sysusers.d/profd.conf")
    guest.run(f"systemctl enable --now {PREFIX}/lib/systemd/system/profd.service")
    guest.run(f"cd /srv; {PREFIX}/bin/profctl --timeout 5m snapshot -o a.folded -- spin_a 1000")
    Recording(guest.fetch("/srv/a.folded")).expect("hot_a", "spin_a")
    assert "clone" in guest.run(f"{PREFIX}/bin/profctl status --json")
