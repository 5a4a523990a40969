"""The unit starts, reloads, restarts after a crash and stops cleanly."""

import re

from harness.guest import CONFIG, Guest


def run(guest: Guest) -> None:
    guest.start_profd()
    # Type=notify: the start has returned, so it must be recording already.
    status = guest.status()
    assert status["recording"] and status["sampling"]["cpus"] == "0-7", status
    assert not status.get("warnings"), status["warnings"]
    assert guest.run("stat -c '%U %a' /var/lib/profd") == "root 700"

    verdict = guest.run("systemd-analyze security profd.service | tail -n 1")
    exposure = re.search(r"profd.service: (\d+\.\d+)", verdict)
    assert exposure and float(exposure[1]) <= 4.0, verdict

    guest.run("spin_a 500")
    guest.configure('labels.rack = "r7"')
    guest.run("systemctl reload profd")
    guest.wait_for("the reload", lambda: guest.status().get("labels") == {"rack": "r7"})
    guest.run(f"echo 'sampling.frequenzy = 1' >>{CONFIG}")
    assert not guest.succeeds("systemctl reload profd")
    reloaded = guest.status()
    assert (reloaded["pid"], reloaded["labels"]) == (status["pid"], {"rack": "r7"}), reloaded
    guest.configure()

    guest.run("systemctl stop profd")
    assert guest.unit_property("Result") == "success"
    guest.run("systemctl start profd; systemctl kill --kill-whom main --signal KILL profd")
    guest.wait_for_restart()
    recording = guest.snapshot("restarted.folded")
    recording.expect("hot_a", "spin_a")
    assert len(recording.holes("not_recording")) >= 2, recording.summary
