"""The package installs and records, upgrades keeping history and config, and purges to nothing."""

from harness.guest import CONFIG, Guest
from harness.package import GUEST_PACKAGE, INSTALL, build_package, purge

FULL = True
LEFTOVERS = (
    "find /etc /usr /var /run -xdev -path /var/log/journal -prune -o"
    " \\( -name '*profd*' -o -name '*profctl*' \\) -print; grep profd /etc/group /etc/passwd || true"
)


def run(guest: Guest) -> None:
    purge(guest)
    guest.run(f"{INSTALL} {GUEST_PACKAGE}")
    assert guest.run("systemctl is-enabled profd; dpkg --verify profd") == "enabled"
    assert guest.run("id -u profd-command; id -G profd-command").split() == ["2107000001"] * 2
    status = guest.status()
    assert status["recording"], status
    triggers = {t["when"]: t.get("unsupported_reason", "") for t in status["triggers"]}
    assert triggers == {"cpu": "", "oom_kill": ""}, triggers
    guest.run("cd /usr/share; ls man/man1/profctl.1.gz man/man5/profd.toml.5.gz man/man8/profd.8.gz")

    guest.configure('labels.rack = "r7"')
    config = guest.run(f"cat {CONFIG}")
    guest.run("systemctl restart profd; spin_a 500")
    capture = guest.run("profctl --timeout 5m snapshot --last 30m --keep")
    pid = guest.unit_property("MainPID")
    guest.afterwards("rm /root/upgrade.deb")
    guest.write("/root/upgrade.deb", build_package(guest.build, guest.artifacts, 2).read_bytes())
    guest.run(f"{INSTALL} /root/upgrade.deb")
    assert guest.run("dpkg-query -W -f '${Version}' profd").endswith("-2")
    assert guest.unit_property("MainPID") not in (pid, "0")
    assert guest.run(f"cat {CONFIG}") == config
    guest.snapshot("upgraded.folded").expect("hot_a", "spin_a")
    assert [kept["id"] for kept in guest.captures()] == [capture]

    guest.run("dpkg --remove profd")
    assert not guest.succeeds("pgrep -x profd")
    guest.run(f"test -s {CONFIG}; test -d /var/lib/profd/captures")
    guest.run("dpkg --purge profd")
    leftovers = guest.run(LEFTOVERS)
    assert not leftovers, leftovers
