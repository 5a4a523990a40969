"""Judges the findings of `explain`."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Any

from incidents import Cause, Incident

Finding = dict[str, Any]

# The unrelated load does vary, and gets less of the CPUs when an incident takes them.
BACKGROUND = {"metrics": "cpu dip", "mailer": "cpu dip", "rotate": "cpu", "logpack": "cpu exit"}
ALWAYS_TRUE = {"steal", "cpu_wait"}
START_UP = {"cpu", "noisy_neighbour", "memory", "gc", "disk", "process_storm"}


@dataclass
class Record:
    """What a replay needs beside the bundle."""

    cast: dict[str, str]
    settled: float = 0  # When services that came after the daemon had started.

    def program(self, finding: Finding) -> str | None:
        script = PurePath(finding.get("script", "")).name
        keys = finding.get("process", ""), str(finding.get("pid")), script
        return next((self.cast[key] for key in keys if key in self.cast), None)

    def ours(self, findings: list[Finding]) -> list[Finding]:
        """Those about the drill's programs or the whole machine, whose steal no drill controls."""
        return [
            finding
            for finding in findings
            if finding["kind"] != "steal" and (self.program(finding) or not finding.get("process"))
        ]


def mistakes(cause: Cause, finding: Finding, record: Record) -> list[str]:
    fields = {
        "kind": (cause.kind, finding["kind"]),
        "program": (cause.program, record.program(finding) or ""),
        "process": (cause.process, finding.get("process", "")),
        "function": (cause.function, finding.get("function", "")),
        "holder": (cause.holder, finding.get("holder", {}).get("function", "")),
    }
    return [
        f"{name} is '{given}', not '{wanted}'"
        for name, (wanted, given) in fields.items()
        if wanted is not None and not re.fullmatch(wanted, given)
    ]


def is_false(incident: Incident, finding: Finding, record: Record) -> bool:
    kind, program = finding["kind"], record.program(finding)
    if program is None or kind in ALWAYS_TRUE:
        return False
    if (kind, program) == (incident.cause.kind, incident.cause.program):
        return False
    if kind in START_UP and datetime.fromisoformat(finding["start"]).timestamp() < record.settled:
        return False
    return kind not in (BACKGROUND | incident.effects).get(program, "").split()
