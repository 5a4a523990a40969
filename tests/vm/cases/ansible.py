"""The Ansible role sets a host up, changes nothing the second time, and refuses bad settings."""

import json
import re
import subprocess

from harness.guest import Guest
from harness.package import GUEST_PACKAGE, SOURCE, purge
from harness.recording import Json

FULL = True
SKIP_INSTALL = "--start-at-task 'Write the settings'"

SETTINGS: Json = {
    "sampling": {"frequency": 49, "max_cpu_percent": 0, "events": ["cpu-clock"]},
    "tracking": {"text_poke": True},
    "labels": {"rack": 'r"7\\'},
    "http": {"listen": "127.0.0.1:9464", "token_file": "/etc/profd/token"},
    "trigger": [{"name": "stalled", "when": "io_pressure", "above": 95, "for": "1m"}],
}


def play(guest: Guest, settings: Json, options: str = "") -> dict[str, int]:
    """The counts of the recap."""
    variables = {
        "profd_deb": GUEST_PACKAGE,
        "profd_settings": settings,
        "profd_users": ["outsider"],
        "profd_secrets": {"token": "a-token-for-this-test-only"},
    }
    guest.write("/root/ansible/variables.json", json.dumps(variables))
    command = f"ansible-playbook {options} -i localhost, -c local -e @variables.json playbook.yml"
    reply = guest.attempt(f"cd ansible; LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 {command} 2>&1 | cat")
    recap = reply.output.decode().partition("PLAY RECAP")[2]
    assert recap, reply
    return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", recap)}


def run(guest: Guest) -> None:
    purge(guest)
    guest.afterwards("rm -r /root/ansible /var/cache/apt/profd.deb; dpkg --purge profd")
    guest.run("tar -x", subprocess.check_output(["tar", "-cC", SOURCE / "deploy", "ansible"]))
    first = play(guest, SETTINGS)
    assert first["changed"] > 0 and first["failed"] == 0, first
    status = guest.status()
    assert status["sampling"]["frequency"] == 49 and status["labels"] == SETTINGS["labels"], status
    assert "stalled" in [trigger["name"] for trigger in status["triggers"]], status
    assert guest.run("stat -c %a /etc/profd/token") == "600"
    guest.run("curl -fsS http://127.0.0.1:9464/healthz; runuser -u outsider -- profctl status")

    second = play(guest, SETTINGS)
    assert (second["changed"], second["failed"]) == (0, 0), second

    assert play(guest, SETTINGS | {"labels": {"rack": "r8"}}, SKIP_INSTALL)["failed"] == 0
    assert play(guest, SETTINGS | {"buffer": {"memory": "lots"}}, SKIP_INSTALL)["failed"] == 1
    guest.run("profd --check-config")
    reloaded = guest.status()
    assert (reloaded["pid"], reloaded["labels"]) == (status["pid"], {"rack": "r8"}), reloaded
