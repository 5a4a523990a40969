"""Without the bpf system call, CPU recording goes on, and each answer about waits says why not."""

from harness.guest import Guest
from harness.recording import holes

DROP_IN = "/run/systemd/system/profd.service.d/no-waits.conf"
# With their exit statuses. A diff has nothing to compare.
QUESTIONS = {
    "threads": 0,
    "top --waits --last 1m": 0,
    "top --wall --last 1m": 0,
    "snapshot --waits --last 1m -o /run/absent.folded": 0,
    "diff --waits --last 1s": 1,
}


def check(guest: Guest, setting: str, why: str) -> None:
    guest.afterwards(f"systemctl stop profd; rm -r $(dirname {DROP_IN}); systemctl daemon-reload")
    guest.afterwards("rm -f /run/absent.folded")
    guest.write(DROP_IN, f"[Service]\n{setting}\n")
    guest.run("systemctl daemon-reload")
    guest.start_profd()
    guest.run("spin_a 500")
    recording = guest.snapshot("cpu.folded")
    recording.expect("hot_a", "spin_a")
    assert not recording.holes("no_waits"), recording.summary

    status = guest.status()
    assert status["recording"] and not status["waits"].get("recording"), status
    assert why in status["waits"]["absent_reason"], status["waits"]
    assert why in guest.run("profctl status 2>&1")
    for question, exit_status in QUESTIONS.items():
        reply = guest.attempt(f"profctl --timeout 5m {question}")
        assert reply.status == exit_status and why in reply.errors, f"{question}: {reply}"
    answer = guest.profctl("threads")
    assert holes(answer["coverage"]["holes"], "no_waits") and why in str(answer["warnings"]), answer


def run(guest: Guest) -> None:
    check(guest, "SystemCallFilter=~bpf", "profd needs the bpf system call")
