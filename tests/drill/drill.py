#!/usr/bin/env python3
"""Stages incidents beside unrelated load, and judges what `profctl explain` says. Needs root."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

sys.dont_write_bytecode = True
import services
from incidents import INCIDENTS, Incident
from stage import Stage, build
from verdict import Finding, Record, is_false, mistakes

# In seconds.
WARM_UP, LATE, START_UP, NORMAL, INCIDENT, AFTER = 2, 6, 4, 20, 11, 4


@dataclass
class Scene:
    """A recording to ask."""

    source: list[str]
    record: Record


@dataclass
class Drill:
    bin: Path
    work: Path
    keep: Path | None
    replay: Path | None

    @cached_property
    def built(self) -> Path:
        directory = self.work / "built"
        directory.mkdir()
        build(directory)
        return directory

    def shell(self, *command: str) -> str:
        path = f"{self.bin}:{os.environ['PATH']}"
        result = subprocess.run(
            command, env=os.environ | {"PATH": path}, cwd=self.work, capture_output=True, text=True
        )
        if result.returncode != 0:
            raise RuntimeError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
        return result.stdout

    @contextmanager
    def stage(self) -> Iterator[Stage]:
        with tempfile.TemporaryDirectory(dir=self.work) as directory:
            with closing(Stage(Path(directory), self.built)) as stage:
                yield stage

    def start_profd(self, stage: Stage) -> list[str]:
        config, state = stage.directory / "profd.toml", stage.directory / "state"
        config.touch()
        socket = ["--socket", str(stage.directory / "profd.sock")]
        stage.start("profd", self.bin / "profd", "--config", config, "--state-dir", state, *socket)
        stage.wait_for("profd", lambda: stage.attempt(self.bin / "profctl", *socket, "status"))
        return socket

    def scene(self, name: str, stage: Stage, source: list[str], settled: float = 0) -> Scene:
        stage.take_roll()
        record = Record({key: of for key, of in stage.cast.items() if of != "profd"}, settled)
        if self.keep:
            (self.keep / f"{name}.tar.zst").unlink(missing_ok=True)
            self.shell("profctl", "snapshot", *source, "-o", f"{self.keep}/{name}.tar.zst")
            (self.keep / f"{name}.json").write_text(json.dumps(asdict(record)))
        return Scene(source, record)

    def kept(self, name: str) -> Scene:
        record = Record(**json.loads(Path(f"{self.replay}/{name}.json").read_text()))
        return Scene(["-i", f"{self.replay}/{name}.tar.zst"], record)

    @contextmanager
    def staged(self, incident: Incident) -> Iterator[Scene]:
        if self.replay:
            yield self.kept(incident.name)
            return
        with self.stage() as stage:
            services.background(stage)
            if not incident.late:
                incident.start(stage)
                time.sleep(WARM_UP)
            socket = self.start_profd(stage)
            settled = 0.0
            if incident.late:
                time.sleep(LATE)
                incident.start(stage)
                settled = time.time() + START_UP
            play(incident, stage)
            yield self.scene(incident.name, stage, [*socket, "--last", "5m"], settled)

    @contextmanager
    def steady(self, minutes: float) -> Iterator[Scene]:
        if self.replay:
            yield self.kept("steady")
            return
        with self.stage() as stage:
            services.steady(stage)
            time.sleep(START_UP)
            socket = self.start_profd(stage)
            time.sleep(60 * minutes)
            stage.check_alive()
            yield self.scene("steady", stage, [*socket, "--last", f"{minutes:g}m"])

    def explain(self, scene: Scene) -> list[Finding]:
        answer = json.loads(self.shell("profctl", "explain", *scene.source, "--json"))
        return scene.record.ours(answer.get("findings", []))


def play(incident: Incident, stage: Stage) -> None:
    time.sleep(NORMAL)
    stage.check_alive()
    stage.take_roll()
    flag = stage.directory / "incident"
    flag.touch()
    incident.begin(stage)
    time.sleep(INCIDENT)
    stage.check_alive(but=incident.cause.program if incident.cause.kind == "exit" else "")
    stage.take_roll()
    if not incident.lasting:
        flag.unlink()
        incident.end(stage)
        time.sleep(AFTER)


def describe(finding: Finding) -> str:
    return f"[{finding['kind']}] {' '.join(finding.get('summary', '').split())}"


def try_incident(drill: Drill, incident: Incident) -> tuple[bool, bool]:
    """Whether the first finding is right, and whether any is false."""
    findings: list[Finding] = []
    false: list[Finding] = []
    problems: list[str] = []
    try:
        with drill.staged(incident) as scene:
            findings = drill.explain(scene)
            false = [finding for finding in findings if is_false(incident, finding, scene.record)]
            if findings:
                problems = mistakes(incident.cause, findings[0], scene.record)
                command = findings[0].get("command", "")
                if not command.startswith("profctl "):
                    raise RuntimeError(f"its command is '{command}'")
                drill.shell("sh", "-c", command)
    except (RuntimeError, OSError) as error:
        problems.append(str(error))
    right = bool(findings) and not problems
    verdict = "FALSE" if false else "ok" if right else "WRONG"
    print(f"{verdict:<5} {incident.name:<18} {describe(findings[0]) if findings else 'no finding'}")
    for line in problems + [f"false: {describe(finding)}" for finding in false]:
        print(f"{'':<24} {line}")
    sys.stdout.flush()
    return right, bool(false)


def try_incidents(drill: Drill, incidents: list[Incident]) -> bool:
    right, false = map(sum, zip(*(try_incident(drill, incident) for incident in incidents)))
    print(f"{right} of {len(incidents)} right, {false} with a false cause")
    return 10 * right >= 9 * len(incidents) and not false


def try_steady(drill: Drill, minutes: float) -> bool:
    with drill.steady(minutes) as scene:
        findings = drill.explain(scene)
    for finding in findings:
        print(describe(finding))
    print(f"findings under steady load: {len(findings)}, and at most 1 may be")
    return len(findings) <= 1


def main() -> int:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=folder, metavar="DIR", help="where profd and profctl are")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--keep", type=folder, metavar="DIR", help="save each recording there")
    kept.add_argument("--replay", type=folder, metavar="DIR", help="judge saved recordings")
    parser.add_argument("--steady", type=float, metavar="MINUTES", help="stage no incident")
    parser.add_argument("--list", action="store_true", help="name the incidents")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these incidents")
    options = parser.parse_args()
    known = {incident.name: incident for incident in INCIDENTS}
    if options.list:
        print("\n".join(known))
        return 0
    if not options.bin or not (options.bin / "profctl").exists():
        parser.error("--bin must name the folder of profctl")
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no such incident: {', '.join(unknown)}")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit(1))

    # /tmp may be in memory, where fsync does not wait.
    with tempfile.TemporaryDirectory(prefix="drill-", dir="/var/tmp") as work:
        os.chmod(work, 0o755)
        drill = Drill(options.bin, Path(work), options.keep, options.replay)
        if options.steady is None:
            return 0 if try_incidents(drill, [known[n] for n in options.names or known]) else 1
        try:
            return 0 if try_steady(drill, options.steady) else 1
        except (RuntimeError, OSError) as error:
            print(error, file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
