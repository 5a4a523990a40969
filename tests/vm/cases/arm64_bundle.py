"""A bundle gives the same answers on either architecture, and perf names arm64's kernel."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness.arm64 import ARM64
from harness.guest import Guest
from harness.package import SOURCE
from harness.recording import Json
from harness.waits import UNLIMITED, deadlocked, play, wait_for_threads

KERNELS = ARM64
HOST_BUILD = Path(os.environ.get("PROFD_BUILD_DIR", SOURCE / "build-release"))
QUESTIONS = ("top", "top --by stack", "top --waits --idle", "threads")


def on_the_host(arguments: str) -> Json:
    command = [str(HOST_BUILD / "bin/profctl"), *arguments.split(), "--json"]
    answer: Json = json.loads(subprocess.check_output(command))
    return answer


def record_on_the_host(guest: Guest, bundle: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        socket = f"--socket {folder}/socket"
        start = f"{HOST_BUILD}/bin/profd --config /dev/null {socket} --state-dir {folder}/state"
        with subprocess.Popen(start.split(), stderr=subprocess.DEVNULL) as daemon:
            try:
                ask = [f"{HOST_BUILD}/bin/profctl", *socket.split(), "status"]
                guest.wait_for("the daemon", lambda: not subprocess.run(ask, capture_output=True).returncode)
                load = subprocess.Popen([HOST_BUILD / "workloads/spin_b", "1000"], stdout=subprocess.DEVNULL)
                load.wait()
                on_the_host(f"{socket} snapshot --last 5m --pid {load.pid} -o {bundle}")
            finally:
                daemon.terminate()


def comparable(answer: Json) -> Json:
    """arm64 multiplies and adds in one step, and so rounds the last digit in another way."""
    rounded: Json = json.loads(json.dumps(answer), parse_float=lambda text: f"{float(text):.4g}")
    return rounded | {"now": ""}


def expect_same_answers(guest: Guest, bundle: Path, function: str) -> None:
    guest.write("/run/other.tar.zst", bundle.read_bytes())
    for question in QUESTIONS:
        there = guest.profctl(f"{question} -i /run/other.tar.zst")
        assert comparable(there) == comparable(on_the_host(f"{question} -i {bundle}")), question
    assert function in str(on_the_host(f"top -i {bundle}"))


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    wait_for_threads(guest, deadlocked(play(guest, "bank", "wait_locks deadlock")))
    guest.run("spin_a 2000; timeout 3 dd if=/dev/urandom of=/dev/null bs=1M || true")
    recording = guest.snapshot("arm64.tar.zst", "--comm spin_a --comm dd --comm waiter")
    expect_same_answers(guest, recording.path, "hot_a")
    recording.expect("hot_a", "spin_a")
    recording.expect("urandom_read_iter", "dd")

    # perf relocates the kernel's symbols by this one, so it must be at that address.
    start = guest.run("grep -m1 ' _stext$' /proc/kallsyms").split()[0]
    events = recording.perf("script", "--show-mmap-events").splitlines()
    kernel = next(line for line in events if "kallsyms]" in line)
    assert f"[0x{start}(" in kernel and kernel.endswith("[kernel.kallsyms]_stext"), kernel

    record_on_the_host(guest, guest.artifacts / "x86_64.tar.zst")
    expect_same_answers(guest, guest.artifacts / "x86_64.tar.zst", "hot_b")
