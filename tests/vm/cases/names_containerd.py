"""A pod that containerd's CRI plugin runs is found by its names. The case acts as the kubelet."""

import re

from harness.containers import IMAGE, ROOT, SPIN, containers, expect_only, pack_root
from harness.guest import Guest

FULL = True
SETTINGS = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
"""
HOST_NETWORK = b"\x08\x02"


def field(number: int, *parts: str | bytes) -> bytes:
    """A string or a message in protobuf's encoding."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = len(body)
    length = [size] if size < 128 else [size % 128 + 128, size // 128]
    return bytes([number << 3 | 2, *length]) + body


def call(guest: Guest, method: str, request: bytes) -> str:
    """Returns the ID in the answer, if there is one."""
    answer = guest.run(
        "curl -sS -D - --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock "
        "-H 'content-type: application/grpc' --data-binary @- "
        f"http://localhost/runtime.v1.RuntimeService/{method}",
        b"\0" + len(request).to_bytes(4, "big") + request,
    )
    assert "grpc-status: 0" in answer, answer
    return "".join(re.findall("[0-9a-f]{64}", answer))


def start_containerd(guest: Guest) -> None:
    pack_root(guest)
    guest.afterwards("podman rmi --all --force; rm /run/containerd.toml")
    pause = 'CMD ["/usr/bin/sleep", "3600"]'
    guest.run(f"podman import --quiet --change '{pause}' {ROOT} {IMAGE}")
    guest.write("/run/containerd.toml", SETTINGS)
    guest.run("touch /etc/hosts /etc/resolv.conf")
    guest.start_unit("cri", "containerd -c /run/containerd.toml", "-p Type=notify -p Delegate=yes")
    guest.run(f"podman save {IMAGE} | ctr -n k8s.io images import -")


def run(guest: Guest) -> None:
    start_containerd(guest)
    guest.use_profd()
    pod = field(1, field(1, "web-0"), field(2, "5b5e07db"), field(3, "shop"))
    pod += field(8, field(1, "/kubepods/pod5b5e07db"), field(2, field(1, HOST_NETWORK)))
    pod_id = call(guest, "RunPodSandbox", field(1, pod))
    container = field(1, field(1, "app")) + field(2, field(1, IMAGE))
    container += field(3, SPIN) + field(4, "600000")
    its_id = call(guest, "CreateContainer", field(1, pod_id) + field(2, container) + field(3, pod))
    call(guest, "StartContainer", field(1, its_id))
    guest.wait_for("its samples", lambda: containers(guest, "--pod shop/web-0"))
    threads = guest.profctl("threads --pod shop/web-0")
    for method in ("StopPodSandbox", "RemovePodSandbox"):
        call(guest, method, field(1, pod_id))
    assert guest.run("ctr -n k8s.io containers list --quiet") == ""

    assert {one["container"]["name"] for one in threads["threads"]} == {"app", "POD"}, threads
    names = {"id": its_id, "name": "app", "image": IMAGE, "namespace": "shop", "pod": "web-0"}
    expect_only(guest, "--pod 'shop/*' --container app", **names)
    assert re.search(r" shop/web-0$", guest.run("profctl top --last 30m --by pod"), re.MULTILINE)
