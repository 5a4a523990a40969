"""A QEMU process, its disk, and the channel to rootfs/usr/local/sbin/test-agent."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# Everything is this generous because the host may be emulating 8 CPUs on a loaded core.
TIMEOUT = 600
MOUNT_TIMEOUT = 120
BOOT_ATTEMPTS = 5

KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rootwait rw loglevel=5 systemd.show_status=error panic=-1 "
    "console=ttyAMA0 console=ttyS0 "  # Each machine has one of them.
    "mitigations=off cryptomgr.notests init_on_alloc=0 audit=0 "
    # Virtual CPUs spin while they wait for each other, so only a case's loads use more than two.
    "systemd.cpu_affinity=0,1 irqaffinity=0,1 "
    # A descheduled virtual CPU looks like broken hardware.
    "no_timer_check nowatchdog tsc=reliable rcupdate.rcu_cpu_stall_suppress=1"
)


KERNELS = ("5.10", "6.1", "6.12", "arm64-6.1", "arm64-6.12")
# The emulator, and what differs between its machines.
BOARDS = {
    # One socket is free, for hotplug.
    "amd64": "qemu-system-x86_64 -smp 8,sockets=9,cores=1,maxcpus=9",
    # Pointers are signed, with a hash that is quick to emulate.
    "arm64": "qemu-system-aarch64 -smp 2 -M virt,gic-version=3 -cpu max,pauth-impdef=on,sve=off",
}


def architecture_of(kernel: str) -> str:
    return "arm64" if kernel.startswith("arm64-") else "amd64"


class GuestLost(Exception):
    """The guest has stopped answering, and must be booted again."""


class KernelHung(GuestLost):
    """It never wrote to its disk, so no program has run."""


@dataclass
class Reply:
    status: int
    output: bytes
    errors: str


class Machine:
    """Its state is all in `folder`, so that a later run can take over one that was left up."""

    def __init__(self, image: Path, kernel: str, folder: Path, outlive: bool) -> None:
        self._image = image
        self._kernel = kernel.removeprefix("arm64-")
        self.architecture = architecture_of(kernel)
        self._folder = folder
        self._outlive = outlive
        self._channel: socket.socket | None = None
        self.console = folder / "console.log"

    def booted_with(self) -> str | None:
        """The extra kernel arguments of the running guest; None if there is none."""
        command = self._command_line()
        if str(self._image / f"vmlinuz-{self._kernel}") not in command:
            return None
        return command[command.index("-append") + 1].removeprefix(KERNEL_ARGUMENTS).strip()

    def reset_disk(self) -> None:
        self.cut_power()
        subprocess.run(
            ["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw"]
            + ["-b", str(self._image / "disk.img"), str(self._folder / "disk.qcow2")],
            check=True,
        )

    def boot(self, kernel_arguments: str) -> None:
        # QEMU can run a stale breakpoint while the booting kernel patches its own code. The kernel
        # then panics, or traps on it for ever without a word.
        for attempts_left in reversed(range(BOOT_ATTEMPTS)):
            earlier = self.console.stat().st_size if self.console.exists() else 0
            try:
                return self._boot_once(kernel_arguments)
            except GuestLost as error:
                panicked = b"int3: 0000" in self.console.read_bytes()[earlier:]
                if attempts_left == 0 or not (panicked or isinstance(error, KernelHung)):
                    raise
                print(f"Booting again: {error}", file=sys.stderr)
                self.cut_power()

    def _boot_once(self, kernel_arguments: str) -> None:
        options = {
            "-accel": ["tcg,thread=multi"],
            "-m": ["2G"],
            "-nic": ["none"],
            "-display": ["none"],
            "-kernel": [str(self._image / f"vmlinuz-{self._kernel}")],
            "-append": [f"{KERNEL_ARGUMENTS} {kernel_arguments}"],
            "-drive": [f"id=disk,if=none,format=qcow2,file={self._folder}/disk.qcow2"],
            "-chardev": [
                f"file,id=console,append=on,path={self.console}",
                f"socket,id=agent,server=on,wait=off,path={self._folder}/agent",
            ],
            "-serial": ["chardev:console"],
            "-qmp": [f"unix:{self._folder}/monitor,server=on,wait=off"],
            "-device": [
                "nvme,drive=disk,serial=root",
                "virtio-serial-pci,max_ports=2",
                "virtserialport,chardev=agent,nr=1",
                "virtio-rng-pci",
            ],
        }
        command = [] if self._outlive else ["setpriv", "--pdeathsig", "KILL"]
        command += [*BOARDS[self.architecture].split(), "-nodefaults", "-no-reboot"]
        for option, values in options.items():
            command += [word for value in values for word in (option, value)]
        disk = self._folder / "disk.qcow2"
        written = disk.stat().st_mtime_ns
        with self.console.open("ab") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        (self._folder / "pid").write_text(str(process.pid))
        while not (self._folder / "agent").exists():
            if process.poll() is not None:
                raise GuestLost(f"QEMU did not start: {self.console.read_text()[-1000:]}")
            time.sleep(0.1)
        deadline = time.monotonic() + MOUNT_TIMEOUT
        while disk.stat().st_mtime_ns == written and process.poll() is None:
            if time.monotonic() > deadline:
                self.cut_power()
                raise KernelHung(f"the kernel did not mount its disk in {MOUNT_TIMEOUT} s")
            time.sleep(0.1)
        self.execute("systemctl is-system-running --wait")

    def cut_power(self) -> None:
        """Loses whatever the guest has not written to its disk."""
        if self._channel:
            self._channel.close()
            self._channel = None
        if self._command_line():
            process = os.pidfd_open(int((self._folder / "pid").read_text()))
            signal.pidfd_send_signal(process, signal.SIGKILL)
            select.select([process], [], [])
            os.close(process)
        (self._folder / "agent").unlink(missing_ok=True)

    def control(self, command: str, arguments: dict[str, str | int] | None = None) -> None:
        """Gives QEMU itself a command, such as "stop" or "cont"."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(TIMEOUT)
            monitor.connect(str(self._folder / "monitor"))
            with monitor.makefile("rb") as stream:
                answers = (a for a in map(json.loads, stream) if "return" in a or "error" in a)
                for name, given in (("qmp_capabilities", {}), (command, arguments or {})):
                    monitor.sendall(json.dumps({"execute": name, "arguments": given}).encode())
                    if error := next(answers).get("error"):
                        raise RuntimeError(f"QEMU refused {name}: {error['desc']}")

    def execute(self, script: str, stdin: bytes = b"") -> Reply:
        """Runs a bash script as root, under `set -eo pipefail`."""
        code = script.encode()
        try:
            if not self._channel:
                self._channel = self._connect()
            self._channel.sendall(b"%d %d\n%s%s" % (len(code), len(stdin), code, stdin))
            with self._channel.makefile("rb") as stream:
                status, output_bytes, error_bytes = map(int, stream.readline().split())
                output = stream.read(output_bytes)
                return Reply(status, output, stream.read(error_bytes).decode(errors="replace"))
        except (OSError, ValueError) as error:
            self.cut_power()
            raise GuestLost(f"no answer to `{script}`: {error}") from error
        except KeyboardInterrupt:
            self._channel = None
            raise

    def _connect(self) -> socket.socket:
        """Skips the answer that an interrupted run may have left unread."""
        channel = socket.socket(socket.AF_UNIX)
        channel.settimeout(TIMEOUT)
        channel.connect(str(self._folder / "agent"))
        mark = b"%d" % time.time_ns()
        channel.sendall(b"%d 0\necho %s" % (len(mark) + 5, mark))
        with channel.makefile("rb") as stream:
            any(line.strip() == mark for line in stream)
        return channel

    def _command_line(self) -> list[str]:
        """QEMU's arguments. Empty if it has ended, even if its pid has been reused."""
        try:
            pid = (self._folder / "pid").read_text()
            command = Path(f"/proc/{pid}/cmdline").read_text()
        except OSError:
            return []
        return command.split("\0") if f"{self._folder}/disk.qcow2" in command else []
