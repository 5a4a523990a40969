"""The archive becomes a service as the docs say, and the .rpm's scripts restart and stop it."""

from harness.guest import Guest
from harness.package import SOURCE, build_package, documented, purge

FULL = True


def run_rpm_script(guest: Guest, name: str, copies_left: int) -> None:
    guest.run(f"sh -s {copies_left}", (SOURCE / "deploy/rpm" / name).read_bytes())


def run(guest: Guest) -> None:
    purge(guest)
    archive = build_package(guest.build, guest.artifacts, kind="TGZ")
    guest.write(f"/root/{archive.name}", archive.read_bytes())
    guest.afterwards(
        f"systemctl disable --now profd; rm -r {archive.name} /etc/profd /var/lib/profd\n"
        "find /usr/local -name '*prof[dc]*' -prune -exec rm -r {} +\n"
        "userdel profd-command; groupdel profd; systemctl daemon-reload"
    )
    guest.run(documented("sudo tar").replace("sudo ", ""))
    status = guest.status()
    assert status["recording"] and status["triggers"], status
    assert guest.run("stat -c %G /run/profd/profd.sock") == "profd"
    guest.run("systemctl reload profd")

    run_rpm_script(guest, "post", 2)
    run_rpm_script(guest, "preun", 1)
    run_rpm_script(guest, "postun", 1)
    assert guest.status()["pid"] != status["pid"]
    run_rpm_script(guest, "preun", 0)
    run_rpm_script(guest, "postun", 0)
    assert not guest.succeeds("pgrep -x profd || systemctl is-enabled profd")
    run_rpm_script(guest, "post", 1)
    assert guest.status()["recording"]
