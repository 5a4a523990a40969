"""A quota gives `throttled` and a neighbour `cpu`, but making way for the sampler is no wait."""

from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, by_tid, play, wait_for_passes, wait_for_threads

CPU = 3
SPIN = f"taskset -c {CPU} wait_peers spin"
PASSES = 40


def threads_by_reason(guest: Guest, unit: str) -> dict[str, float]:
    """The unit's mean number of waiting threads, over the next passes."""
    since = guest.run("date +%s.%3N")
    wait_for_passes(guest, PASSES)
    top = guest.profctl(f"top --waits --by reason --since @{since} --unit {unit}")
    assert int(top["coverage"]["wait_passes"]) >= PASSES / 2, top
    return {row["name"]: row["self"]["threads"] for row in top["top"]["rows"]}


def check_quota(guest: Guest) -> None:
    tid = play(guest, "capped", SPIN, "-p CPUQuota=10%")["waiter"]
    dump = wait_for_threads(guest, {tid: Wait("throttled", "main crunch")}, "--unit capped")
    assert by_tid(dump)[tid]["cgroup"] == "/system.slice/capped.service"
    waiting = threads_by_reason(guest, "capped")
    assert waiting["throttled"] > 0.6 and waiting.get("cpu", 0) < 0.2, waiting
    guest.run("systemctl stop capped")


def preemptions(guest: Guest, tid: int) -> int:
    return int(guest.run(f"grep ^nonvoluntary /proc/{tid}/status").split()[1])


def check_alone(guest: Guest, tid: int) -> None:
    recorder = guest.thread_id("record")
    mask = guest.run(f"taskset -p {recorder}").split()[-1]
    restore = f"taskset -p {mask} {recorder}"
    guest.afterwards(restore)
    guest.run(f"taskset -pc {CPU} {recorder}")
    before = preemptions(guest, tid)
    waiting = threads_by_reason(guest, "victim")
    assert preemptions(guest, tid) - before >= PASSES / 2, "the sampler ran elsewhere"
    # Every pass finds it off its CPU, so the mistake would make this 1.
    assert sum(waiting.values()) < 0.15, waiting
    guest.run(restore)


def check_neighbour(guest: Guest, tid: int) -> None:
    play(guest, "neighbour", SPIN)
    wait_for_threads(guest, {tid: Wait("cpu", "main crunch")}, "--unit victim")
    waiting = threads_by_reason(guest, "victim")
    assert set(waiting) == {"cpu"} and 0.2 < waiting["cpu"] < 0.8, waiting


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    check_quota(guest)
    tid = play(guest, "victim", SPIN)["waiter"]
    check_alone(guest, tid)
    check_neighbour(guest, tid)
