"""A member of the group takes a snapshot; other users, and other pid namespaces, are refused."""

from harness.guest import Guest
from harness.recording import Recording


def as_user(user: str, command: str) -> str:
    return f"cd ~{user}; HOME=$PWD setpriv --reuid {user} --regid {user} --init-groups {command}"


def run(guest: Guest) -> None:
    guest.use_profd()
    guest.run("spin_a 500")
    guest.run(as_user("member", "profctl --timeout 5m snapshot --last 30m -o mine.folded"))
    assert guest.run("stat -c '%U %a' ~member/mine.folded") == "member 600"
    Recording(guest.fetch("/home/member/mine.folded")).expect("hot_a", "spin_a")

    refusal = guest.attempt(as_user("outsider", "profctl snapshot -o theirs.data"))
    assert refusal.status == 3 and "group" in refusal.errors, refusal
    assert not guest.succeeds("test -e ~outsider/theirs.data")

    capture = guest.run(as_user("member", "profctl --timeout 5m snapshot --last 5s --keep"))
    refusal = guest.attempt(as_user("member", f"profctl rm {capture}"))
    assert refusal.status == 3 and "root" in refusal.errors, refusal
    guest.run(f"profctl rm {capture}")

    guest.afterwards("rm -rf /run/contained")
    daemon = "profd --socket /run/contained/socket --state-dir /run/contained"
    refusal = guest.attempt(f"timeout 120 unshare --pid --kill-child --mount-proc {daemon}")
    assert refusal.status == 1 and "pid namespace" in refusal.errors.lower(), refusal
