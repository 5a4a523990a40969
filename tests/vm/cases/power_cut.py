"""After a hard power-off, the minutes before it come back with names."""

from harness.guest import Guest

FULL = True
PROMISED_LOSS = 30
LONGEST_SEGMENT = 120


def run(guest: Guest) -> None:
    guest.start_profd()
    boot_id = guest.status()["host"]["boot_id"]
    guest.run("sync; cp /usr/local/bin/spin_a /run/doomed; /run/doomed 1000; guest_load udp 500")
    capture = guest.run("profctl --timeout 5m snapshot --last 30m --keep")
    guest.run(f"sleep {LONGEST_SEGMENT}")
    guest.run(f"cp /usr/local/bin/spin_b /run/last; /run/last 1000; sleep {PROMISED_LOSS}")
    guest.machine.cut_power()
    guest.machine.boot("")

    # The package enabled the service, so it has started by itself.
    assert guest.status()["host"]["boot_id"] != boot_id
    for name in ("before.folded", "before.tar.zst"):
        recording = guest.snapshot(name, window="--boot -1 --last 30m")
        assert recording.summary["coverage"]["boot_id"] == boot_id
        recording.expect("hot_a", "doomed")
        recording.expect("hot_b", "last")
        # The kernel is at another address now.
        recording.expect("udp_sendmsg", "guest_load")
    guest.download({"id": capture}, "kept.folded").expect("hot_a", "doomed")

    refusal = guest.attempt("profctl snapshot --since '1d ago' --no-buildid-cache -o /run/both.data")
    assert refusal.status == 1 and "--boot -1" in refusal.errors, refusal
