"""Docker with a moved data root: a container older than profd, an impostor, and no secret kept."""

import subprocess

from harness.containers import IMAGE, ROOT, SECRET, SPIN, containers, expect_only, pack_root
from harness.guest import Guest

FULL = True
DOCKERD = "dockerd --data-root /srv/docker --bridge none --iptables=false --ip6tables=false"


def check_impostor(guest: Guest, its_id: str) -> None:
    """A user's own cgroup, named as the container's is, gets no name."""
    script = (
        f"cd /sys/fs/cgroup/system.slice/impostor.service; mkdir docker-{its_id}.scope; "
        f"echo 0 >docker-{its_id}.scope/cgroup.procs; exec {guest.alias('spin_a', 'impostor')} 1500"
    )
    guest.run(f"systemd-run -q --wait --unit impostor --uid member -p Delegate=yes sh -ec '{script}'")
    expect_only(guest, "--comm impostor", id=its_id)


def check_no_secret(guest: Guest) -> None:
    """Neither in the daemon's files nor in a bundle, where dictionaries are compressed apart."""
    bundle = guest.snapshot("orders.tar.zst", "--container orders").path
    stored = guest.machine.execute("cat /var/lib/profd/history/*.seg").output
    stored += subprocess.check_output(["zstd", "-dc", bundle])
    magic = b"\x28\xb5\x2f\xfd"
    for frame in stored.split(magic)[1:]:
        unpacked = subprocess.run(["zstd", "-dc"], input=magic + frame, capture_output=True)
        stored += unpacked.stdout
    assert IMAGE.encode() in stored and SECRET.encode() not in stored


def run(guest: Guest) -> None:
    pack_root(guest)
    guest.afterwards("rm -rf /srv/docker")
    # Under emulation, dockerd may give up on a containerd that it starts itself.
    for unit, command in (("tasks", "containerd"), ("dockerd", DOCKERD)):
        guest.start_unit(unit, command, "-p Type=notify -p Delegate=yes -p TimeoutStartSec=5min")
    guest.run(f"docker import {ROOT} {IMAGE}; systemctl stop profd")
    guest.afterwards("docker rm --force orders")
    options = f"--name orders --network none --cpus 0.2 --env PASSWORD={SECRET}"
    options += " --security-opt apparmor=unconfined"  # The guest has no apparmor_parser.
    its_id = guest.run(f"docker run --detach {options} {IMAGE} {SPIN} 600000")
    guest.start_profd()
    guest.wait_for("its samples", lambda: containers(guest, "--container orders"))
    if guest.succeeds("test -e /sys/fs/cgroup/cgroup.controllers"):
        check_impostor(guest, its_id)
    assert "in container orders" in guest.run("profctl threads --container orders")
    capture = guest.run("profctl --timeout 5m snapshot --last 30m --keep --container orders")
    guest.run("docker rm --force orders; systemctl restart profd")

    for source in ("", f"--capture {capture}"):
        expect_only(guest, f"{source} --container orders", id=its_id, name="orders", image=IMAGE)
    check_no_secret(guest)
