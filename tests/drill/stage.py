"""Starts a drill's processes, remembers which they were, and ends them."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
Process = subprocess.Popen[bytes]


def build(directory: Path) -> None:
    for source in PROGRAMS.glob("*.c"):
        subprocess.run(["cc", "-O2", "-pthread", source, "-o", directory / source.stem], check=True)
    subprocess.run(["javac", "-d", directory, PROGRAMS / "Orders.java"], check=True)
    words = [f"{random.getrandbits(24):x}" for _ in range(3000)]
    for name, count in ("page.txt", 3000), ("export.txt", 60_000), ("log.txt", 500_000):
        (directory / name).write_text(" ".join(random.choices(words, k=count)))


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parent = int(path.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(path.parent.name))
    return children


def family(pid: int, children: dict[int, list[int]]) -> list[int]:
    members = [pid]
    for member in members:
        members += children.get(member, [])
    return members


class Stage:
    """Its programs run in its directory, and misbehave while that has the file `incident`."""

    def __init__(self, directory: Path, built: Path) -> None:
        self.directory = directory
        self.built = built
        self.running: dict[str, Process] = {}
        # A program's name by its pids, or for short processes by its command or script.
        self.cast: dict[str, str] = {}
        directory.chmod(0o755)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for text in built.glob("*.txt"):
            os.link(text, directory / text.name)

    def alias(self, name: str, program: str) -> str:
        """Gives a compiled or installed program a command name that nothing else has."""
        target = self.built / program
        link = self.directory / name
        installed = shutil.which(program)
        link.symlink_to(target if target.exists() or not installed else installed)
        self.cast[name] = name
        return str(link)

    def start(
        self, name: str, *command: str | Path, fds: Sequence[int] = (), user: str | None = None
    ) -> None:
        with (self.directory / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=fds,
                user=user,
                start_new_session=True,
            )
        self.cast[str(self.running[name].pid)] = name

    def attempt(self, *command: str | Path, user: str | None = None) -> bool:
        result = subprocess.run(command, cwd=self.directory, user=user, capture_output=True)
        (self.directory / "attempt.log").write_bytes(result.stdout + result.stderr)
        return result.returncode == 0

    def run(self, *command: str | Path, user: str | None = None) -> None:
        if not self.attempt(*command, user=user):
            raise RuntimeError(f"{command[0]} failed: {self.log('attempt')}")

    def log(self, name: str) -> str:
        return (self.directory / f"{name}.log").read_text(errors="replace")[-2000:]

    def wait_for(self, name: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 60
        while not ready():
            if self.running[name].poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start: {self.log(name)}")
            time.sleep(0.1)

    def take_roll(self) -> None:
        children = children_by_parent()
        for name, process in self.running.items():
            if process.poll() is None:
                self.cast |= {str(pid): name for pid in family(process.pid, children)}

    def check_alive(self, but: str = "") -> None:
        for name, process in self.running.items():
            if name != but and process.poll() is not None:
                raise RuntimeError(f"{name} ended by itself: {self.log(name)}")

    def send(self, name: str, number: int) -> None:
        os.killpg(self.running[name].pid, number)

    def stop(self, name: str, number: int = signal.SIGKILL) -> None:
        process = self.running.pop(name)
        if process.poll() is not None:
            return
        members = family(process.pid, children_by_parent())
        os.killpg(process.pid, number)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            for pid in members:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait()

    def close(self) -> None:
        # PostgreSQL's children have their own sessions, and a kill would leak its shared memory.
        gentle = {"postgres": signal.SIGQUIT, "profd": signal.SIGTERM}
        for name in reversed(list(self.running)):
            self.stop(name, gentle.get(name, signal.SIGKILL))
