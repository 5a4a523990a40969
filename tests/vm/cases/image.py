"""The image builds, and sees the whole host with the privileges of the docs and of the DaemonSet."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from harness.containers import IMAGE, ROOT, SPIN, expect_only, pack_root
from harness.guest import CONFIG, Guest
from harness.package import CACHE, GUEST_PACKAGE, SOURCE, documented

FULL = True
SETTINGS = 'sampling.cpus = "3"\ncaptures.command = ["/bin/cat"]\n'
READ_CONTAINER = """import json, sys, yaml
*_, daemon_set = yaml.safe_load_all(sys.stdin)
print(json.dumps(daemon_set["spec"]["template"]["spec"]["containers"][0]))"""


def make_base() -> Path:
    """With what the Containerfile would fetch, since the guest has no network."""
    base = CACHE / "image-base.tar"
    if not base.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        script = """apt-config dump Acquire | grep -iE 'proxy|Acquire::Check-' >"$0.conf"
            mmdebstrap --variant=apt --include=passwd,ca-certificates,libdebuginfod1 --format=tar \
              --aptopt="$0.conf" --dpkgopt='path-exclude=/usr/share/locale/*' \
              --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
              --customize-hook='rm "$1"/etc/apt/sources.list "$1"/etc/apt/apt.conf.d/99mmdebstrap' \
              bookworm "$0.partial" && mv "$0.partial" "$0" && rm "$0.conf" """
        subprocess.run(["sh", "-c", script, base], stdin=subprocess.DEVNULL, check=True)
    return base


def as_in_kubernetes(guest: Guest) -> str:
    manifest = (SOURCE / "deploy/kubernetes/profd.yaml").read_bytes()
    container = json.loads(guest.run(f"python3 -c {shlex.quote(READ_CONTAINER)}", manifest))
    capabilities = container["securityContext"]["capabilities"]
    return (
        "podman run -d --name profd --pid=host --cgroupns=private --read-only"
        f" --cap-drop={','.join(capabilities['drop'])} --cap-add={','.join(capabilities['add'])}"
        f" -v /var/lib/profd:/var/lib/profd --entrypoint='{json.dumps(container['command'])}'"
        f" {container['image']}"
    )


def check(guest: Guest, command: str) -> None:
    # The socket is shared, so that the guest's own profctl can ask.
    shared = f"--network=none -v {CONFIG}:{CONFIG}:ro -v /run/profd:/run/profd"
    guest.run("mkdir -p /run/profd; shopt -s extglob\nrm -rf /var/lib/profd/!(symbols)")
    guest.run(command.replace("podman run", f"podman run {shared}"))
    guest.wait_for("profd", lambda: guest.succeeds("profctl status"))
    status = guest.status()
    assert status["recording"] and not status.get("warnings"), status
    assert status["host"]["hostname"] == "guest", status
    guest.expect_real_time_threads(status["pid"])

    private = "systemd-run --quiet --wait --unit private --uid member -p PrivateTmp=yes taskset -c 3"
    guest.run(f"{private} sh -c 'install -m 700 {SPIN} /tmp/private; exec /tmp/private 1000'")
    guest.run("taskset -c 3 guest_load udp 1000")
    shop = f"--rm --name shop --network none --cpuset-cpus 3 {IMAGE} {SPIN} 2000"
    its_id = guest.run(f"podman create {shop}")
    guest.run("podman start --attach shop")
    expect_only(guest, "--container shop", id=its_id, name="shop", image=IMAGE)
    in_unit = "--cgroup /system.slice/private.service --user member"
    guest.snapshot("private.folded", in_unit).expect("hot_a", "private")
    guest.snapshot("kernel.folded").expect("udp_sendmsg", "guest_load")
    assert guest.profctl("top --last 30m --waits")["top"]["rows"]

    guest.run("podman exec profd profctl --timeout 5m snapshot --last 5s --keep")
    guest.wait_for("captures.command to succeed", lambda: "SUCCEEDED" in str(guest.captures()))
    guest.run("podman stop --time 120 profd")
    assert guest.run("podman inspect --format '{{.State.ExitCode}}' profd") == "0"
    guest.run("podman rm profd")


def run(guest: Guest) -> None:
    build, start = re.split(r"(?<!\\)\n", documented("podman build"))[:2]
    guest.afterwards("podman logs profd; podman rm --all --force; podman rmi --all --force")
    guest.afterwards("rm -r /root/deploy /root/build")
    guest.run("systemctl stop profd; podman import --quiet - base", make_base().read_bytes())
    guest.write("/root/deploy/Containerfile", (SOURCE / "deploy/Containerfile").read_bytes())
    guest.run(f"mkdir build; ln {GUEST_PACKAGE} build/{guest.package.name}")
    guest.run(f"{build} --build-arg BASE=localhost/base --network=none --layers=false")
    pack_root(guest)
    guest.run(f"podman import --quiet {ROOT} {IMAGE}")
    guest.configure(SETTINGS)
    check(guest, start)
    check(guest, as_in_kubernetes(guest))
