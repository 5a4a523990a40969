"""Short-lived containers. Each is a real cgroup, with the file that containerd would write."""

import hashlib
import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from churn import Churn, witness_name
from judge import Judge
from rig import output_of

TASKS = Path("/run/containerd/io.containerd.runtime.v2.task")


class Containers:
    def __init__(self, churn: Churn) -> None:
        self.command = [str(churn.programs / witness_name(1)), str(100 * churn.turns_a_ms)]
        own = f"profd-soak-{os.getpid()}"
        mounts = output_of(["findmnt", "--noheadings", "--types", "cgroup2", "--output", "TARGET"])
        self.cgroups, self.tasks = Path(mounts.splitlines()[0]) / own, TASKS / own
        self.made = [folder for folder in (self.tasks, TASKS, TASKS.parent) if not folder.exists()]
        self.pids: list[int] = []  # By the number in the container's name.

    def run_one(self) -> None:
        name = f"job{len(self.pids)}"
        identity = hashlib.sha256(name.encode()).hexdigest()
        cgroup, task = self.cgroups / f"nerdctl-{identity}.scope", self.tasks / identity
        cgroup.mkdir(parents=True)
        task.mkdir(parents=True)
        try:
            (task / "config.json").write_text(json.dumps({"annotations": {"nerdctl/name": name}}))
            script = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
            with subprocess.Popen(["sh", "-c", script, cgroup, *self.command]) as process:
                if process.wait() != 0:
                    raise RuntimeError(f"container {name} failed")
            time.sleep(1)  # A runtime, too, takes a moment to delete it.
            self.pids.append(process.pid)
        finally:
            shutil.rmtree(task)
            cgroup.rmdir()

    def remove(self) -> None:
        for folder in (self.cgroups, *self.made):
            with suppress(OSError):
                folder.rmdir()

    def examine(self, judge: Judge) -> None:
        """The latest container has been deleted. Its name must find its own process alone."""
        number = len(self.pids) - 1
        top = ["top", "--last", "1m", "--by", "process", "--json", "--container", f"job{number}"]
        for row in json.loads(output_of(judge.daemon.ctl + top))["top"].get("rows", []):
            judge.count("containers", 1, row["pid"] == self.pids[number], f"job{number}: {row}")
