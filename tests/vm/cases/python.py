"""A Python program's threads have their Python frames, whether they run or wait."""

from harness.arm64 import ARM64
from harness.guest import Guest
from harness.package import SOURCE
from harness.waits import UNLIMITED, Wait, play, wait_for_threads

KERNELS = ("6.1", "6.12", *ARM64)
COMMAND = "python3 /run/graph.py {} libc.so.6"


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    guest.afterwards("rm /run/graph.py")
    guest.write("/run/graph.py", (SOURCE / "tests/workloads/runtimes/graph.py").read_text())

    play(guest, "stuck", COMMAND.format("gil"))
    tids = guest.wait_for("the holder", lambda: roles(guest))
    waiter = Wait("lock", r"py::do_want:.* \[GIL\] .*futex.*", tids["holder"])
    wait_for_threads(guest, {tids["waiter"]: waiter})

    play(guest, "busy", COMMAND.format("simple"))
    guest.wait_for(
        "Python frames", lambda: guest.snapshot("python.folded").count("py::do_leaf:.*", "plain") > 5
    )
    guest.snapshot("python.folded").expect("py::Shop.do_method:/run/graph.py", "plain")


def roles(guest: Guest) -> dict[str, int]:
    lines = [line.split() for line in guest.run("cat /run/stuck.out").splitlines()]
    tids = {line[0]: int(line[1]) for line in lines if len(line) == 2}
    return tids if "holder" in tids else {}
