"""What a case sees: a guest with profd's package installed."""

import json
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from harness.machine import Machine, Reply
from harness.recording import Json, Recording

T = TypeVar("T")

CONFIG = "/etc/profd/profd.toml"
ALL = "--last 30m"
PATIENCE = 180


class Guest:
    def __init__(self, machine: Machine, build: Path, package: Path, artifacts: Path) -> None:
        self.machine = machine
        self.build = build
        self.package = package
        self.artifacts = artifacts
        self.still_installed = True
        self._window = ALL
        self._undo: list[str] = []
        self._began = time.monotonic()
        artifacts.mkdir(parents=True, exist_ok=True)

    def attempt(self, script: str, stdin: bytes = b"") -> Reply:
        """Runs a script, and logs it with its outcome."""
        with (self.artifacts / "commands.log").open("a") as log:
            print(f"[{time.monotonic() - self._began:6.1f}] $ {script}", file=log, flush=True)
            reply = self.machine.execute(script, stdin)
            if b"\0" not in reply.output:
                log.write(reply.output[:8000].decode(errors="replace"))
            log.write(reply.errors + (f"(status {reply.status})\n" if reply.status else ""))
        return reply

    def run(self, script: str, stdin: bytes = b"") -> str:
        """The output of a script that must succeed."""
        reply = self.attempt(script, stdin)
        assert reply.status == 0, f"`{script}` gave status {reply.status}: {reply.errors}"
        return reply.output.decode(errors="replace").strip()

    def succeeds(self, script: str, stdin: bytes = b"") -> bool:
        return self.attempt(script, stdin).status == 0

    def write(self, path: str, content: str | bytes, mode: str = "644") -> None:
        data = content.encode() if isinstance(content, str) else content
        self.run(f"install -D -m {mode} /dev/stdin {shlex.quote(path)}", data)

    def fetch(self, path: str) -> Path:
        """Moves a file to the host."""
        reply = self.machine.execute(f"cat {shlex.quote(path)}; rm {shlex.quote(path)}")
        assert reply.status == 0, reply.errors
        local = self.artifacts / Path(path).name
        local.write_bytes(reply.output)
        return local

    def afterwards(self, script: str) -> None:
        """Runs the script when the case ends, however it ends. The latest runs first."""
        self._undo.append(script)

    def clean_up(self) -> None:
        self.attempt("\n".join(["set +e", *reversed(self._undo)]))
        self._undo.clear()

    def sysctl(self, name: str, value: int) -> None:
        """Sets it until the case ends."""
        old = self.run(f"sysctl -n {name}; sysctl -q {name}={value}")
        self.afterwards(f"sysctl {name}={old}")

    def alias(self, program: str, name: str) -> str:
        """Lets a workload run under another command name, by which to tell its samples."""
        self.afterwards(f"rm -f /usr/local/bin/{name}")  # It may hide a real program.
        self.run(f"ln -sf {program} /usr/local/bin/{name}")
        return name

    def start_unit(self, name: str, command: str, options: str = "") -> None:
        """Runs a command in the background, at most until the case ends."""
        self.afterwards(f"systemctl stop {name}")
        self.run(f"systemd-run --quiet --collect --unit {name} {options} {command}")

    def start_until_ready(self, name: str, command: str, options: str = "") -> None:
        """Like start_unit, and waits for the command's first output."""
        self.afterwards(f"rm /run/{name}.out")
        self.start_unit(name, command, f"{options} -p StandardOutput=truncate:/run/{name}.out")
        self.wait_for(f"{name} to be ready", lambda: self.succeeds(f"test -s /run/{name}.out"))

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE
        while not (value := probe()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(2)
        return value

    def configure(self, settings: str = "", frequency: int = 49, stacks: str = "fp") -> None:
        """Writes a config that suits emulation, where sampling and reading CFI are very costly."""
        base = f'sampling.frequency = {frequency}\nsampling.stacks = "{stacks}"\n'
        self.run(f"cat >{CONFIG}", f"{base}sampling.max_cpu_percent = 0\n{settings}\n".encode())

    def start_profd(self, settings: str = "", frequency: int = 49, stacks: str = "fp") -> None:
        """Starts the service afresh. Of its state, only the slowly read symbols are kept."""
        self.configure(settings, frequency, stacks)
        self.run(
            "systemctl stop profd; shopt -s extglob\n"
            "rm -rf /var/lib/profd/!(symbols); systemctl start profd"
        )
        self._window = ALL

    def use_profd(self, settings: str = "", stacks: str = "fp") -> None:
        """Quicker than start_profd: reloads the daemon that the last case left, if there is one."""
        label = str(time.time_ns())
        self.configure(f'labels.case = "{label}"\n{settings}', stacks=stacks)
        self.run("systemctl reload-or-restart profd")
        self.wait_for("the reload", lambda: label in str(self.status().get("labels")))
        self._window = f"--since @{self.run('date +%s.%3N')}"

    def unit_property(self, name: str) -> str:
        return self.run(f"systemctl show --value -p {name} profd")

    def wait_for_restart(self) -> None:
        """Until systemd has restarted the service once, of its own accord."""
        ask = "systemctl show -p NRestarts -p SubState profd | sort"
        self.wait_for("a restart", lambda: self.run(ask) == "NRestarts=1\nSubState=running")

    def journal(self) -> str:
        """The system's log since the case began."""
        reply = self.machine.execute("journalctl --after-cursor $(cat /root/cursor)")
        return reply.output.decode(errors="replace")

    def thread_id(self, name: str) -> str:
        threads = self.run(f"ps -L -o tid=,comm= -p {self.unit_property('MainPID')}")
        found = [line.split()[0] for line in threads.splitlines() if name in line]
        assert found, f"profd has no {name} thread:\n{threads}"
        return found[0]

    def expect_real_time_threads(self, pid: str) -> None:
        """profd-trim joins them at its first trim, and any other for the moment of a loan."""
        listing = f"ps -L -o cls=,comm= -p {pid} | sed -n 's/^ *FF //p'"
        self.wait_for(
            "only the threads that need it to be real-time",
            lambda: set(self.run(listing).split()) - {"profd-trim"} == {"profd-record", "profd-lend"},
        )

    def profctl(self, arguments: str) -> Json:
        answer: Json = json.loads(self.run(f"profctl --timeout 5m {arguments} --json"))
        return answer

    def status(self) -> Json:
        return self.profctl("status")

    def wait_for_sampling(self, cpus: str) -> None:
        self.wait_for(f"sampling of {cpus}", lambda: str(self.status()["sampling"]["cpus"]) == cpus)

    def recent_holes(self) -> list[Json]:
        listed: list[Json] = self.status().get("recent_holes", [])
        return listed

    def strict_status(self, window: str) -> int:
        command = f"profctl --timeout 5m snapshot {window} --strict --format folded -o - >/dev/null"
        return self.attempt(command).status

    def snapshot(self, name: str, arguments: str = "", window: str = "") -> Recording:
        """By default, all since start_profd or use_profd. The name's extension chooses the format."""
        return self._export(f"snapshot {window or self._window} {arguments}", name)

    def wait_for_whole_stacks(self, comm: str) -> None:
        """Under emulation, glibc's unwind rules may take longer than a sample waits for them."""
        self.wait_for(
            f"whole stacks of {comm}",
            lambda: self.snapshot("warm.folded").count("__libc_start_main.*", comm),
        )

    def download(self, capture: Json, name: str) -> Recording:
        return self._export(f"get {capture['id']}", name)

    def captures(self, trigger: str = "manual") -> list[Json]:
        captures: list[Json] = self.profctl(f"list --trigger {trigger}").get("captures", [])
        return captures

    def wait_for_capture(self, trigger: str) -> Json:
        ready = self.wait_for(
            "a capture",
            lambda: [c for c in self.captures(trigger) if c["state"] != "STATE_PENDING"],
        )
        assert ready[0]["state"] == "STATE_READY", ready
        return ready[0]

    def _export(self, command: str, name: str) -> Recording:
        summary = self.profctl(f"{command} --no-buildid-cache -o /run/{name}")
        return Recording(self.fetch(f"/run/{name}"), summary)
