"""Linux 5.10 records CPUs with whole stacks, and the status names the features that it lacks."""

from harness.guest import Guest
from harness.package import SOURCE
from harness.recording import holes

KERNELS = ("5.10",)
NEEDS = {"waits": "Linux 5.15", "python": "Linux 5.15"}


def check_status(guest: Guest) -> None:
    status = guest.status()
    text = guest.run("profctl status")
    missing = {feature["name"]: feature for feature in status["missing_features"]}
    assert status["recording"] and missing.keys() == NEEDS.keys(), status
    assert "on this host, with Linux 5.10." in text, text
    for name, kernel in NEEDS.items():
        assert kernel in missing[name]["reason"], missing
        assert f"{name}: {missing[name]['effect']}" in text, text
    reply = guest.attempt("profctl --timeout 5m top --waits")
    assert reply.status == 0 and "Linux 5.15" in reply.errors, reply


def check_python(guest: Guest) -> None:
    guest.afterwards("rm /run/graph.py")
    guest.write("/run/graph.py", (SOURCE / "tests/workloads/runtimes/graph.py").read_text())
    guest.start_unit("busy", "taskset -c 3 python3 /run/graph.py simple libc.so.6")
    guest.wait_for("native frames", lambda: guest.snapshot("python.folded").count("_PyEval_.*"))
    guest.wait_for("the reason", lambda: "has only native frames" in guest.run("profctl status"))
    guest.snapshot("python.folded").expect_none("py::.*")
    guest.run("systemctl stop busy")


def check_loss(guest: Guest) -> None:
    pid = guest.unit_property("MainPID")
    guest.run(f"kill -STOP {pid}; sleep 5; kill -CONT {pid}")
    guest.wait_for(
        "a counted loss",
        lambda: any(hole.get("count") for hole in holes(guest.recent_holes(), "lost_samples")),
    )


def run(guest: Guest) -> None:
    guest.afterwards("systemctl stop profd")
    guest.start_profd('sampling.cpus = "3"', stacks="unwind")
    guest.start_until_ready("load", "taskset -c 3 spin_a 600000")
    guest.wait_for_whole_stacks("spin_a")
    guest.run("taskset -c 3 guest_load udp 1000")
    guest.snapshot("unit.folded", "--unit load").expect("hot_a", "spin_a")
    guest.snapshot("kernel.folded").expect("udp_sendmsg", "guest_load")
    check_status(guest)
    check_loss(guest)
    guest.run("systemctl stop load")
    check_python(guest)

    guest.use_profd('waits.frequency = 0\nsampling.runtimes = ["java"]')
    assert not guest.status().get("missing_features")
