"""systemd restarts a daemon whose recording thread hangs while its other threads run on."""

from harness.guest import Guest

DROP_IN = "/run/systemd/system/profd.service.d/watchdog.conf"


def run(guest: Guest) -> None:
    assert guest.run("systemctl cat profd | grep ^WatchdogSec") == "WatchdogSec=30s"
    guest.afterwards(f"systemctl stop profd; rm -r $(dirname {DROP_IN}); systemctl daemon-reload")
    guest.write(DROP_IN, "[Service]\nWatchdogSec=12s\n")
    guest.run("systemctl daemon-reload")
    guest.start_profd()
    guest.run("sleep 14")
    assert guest.unit_property("NRestarts") == "0", "a healthy daemon was restarted"

    guest.start_until_ready("hold", f"guest_load hold {guest.thread_id('record')}")
    guest.wait_for_restart()
    assert "Watchdog timeout" in guest.journal()
    guest.run("spin_a 500")
    guest.snapshot("after.folded").expect("hot_a", "spin_a")
