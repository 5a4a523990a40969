"""Each kind of system call gets its reason and holder, and `status` says that Java is not read."""

from harness.arm64 import ARM64
from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, play, wait_for_threads

KERNELS = ARM64
# A workload, the function in which it waits, the reason, and whether there is a holder.
SCENES = (
    ("wait_locks mutex robust", "take_the_lock", "lock", True),
    ("wait_locks mutex inherit", "take_the_lock", "lock", True),
    # Only glibc's debug symbols tell that this futex is a mutex's.
    ("wait_locks mutex timed", "wait_with_limit", "lock", False),
    ("wait_locks shared", "take_the_lock", "lock", True),
    ("wait_locks rwlock wr", "wait_for_table", "lock", True),
    ("wait_locks own_word", "wait_on_own_word", "condition", False),
    ("wait_peers unix_socket read", "read_the_answer", "network", True),
    ("wait_peers child one", "reap", "child", True),
    ("wait_peers slow_peer poll", "call_the_backend", "network", False),
    ("wait_peers stopped", "halt", "stopped", False),
)


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    waits = {}
    for number, (command, function, reason, has_holder) in enumerate(SCENES):
        tids = play(guest, f"scene{number}", command, "-p KillSignal=KILL")
        waits[tids["waiter"]] = Wait(reason, function, tids["holder"] if has_holder else None)
    # arm64 has no system call for pause().
    waits[play(guest, "paused", "wait_peers full_pipe")["holder"]] = Wait("sleep", "pause")
    wait_for_threads(guest, waits)

    assert [feature["name"] for feature in guest.status()["missing_features"]] == ["java"]
    assert "Java frames only on x86-64" in guest.run("profctl --timeout 5m status")
