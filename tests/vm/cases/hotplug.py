"""CPUs 0,2-3 at the start; one goes off and on, one comes up later, one is plugged in."""

from harness.guest import Guest
from harness.recording import ENOUGH_SAMPLES, holes, seconds

CPUS = "/sys/devices/system/cpu"


def switch(guest: Guest, online: int, *cpus: int) -> None:
    guest.run("; ".join(f"echo {online} >{CPUS}/cpu{cpu}/online" for cpu in cpus))


def plug_in_ninth_cpu(guest: Guest) -> None:
    if not guest.succeeds(f"test -e {CPUS}/cpu8"):
        place: dict[str, str | int] = {"socket-id": 8, "core-id": 0, "thread-id": 0}
        guest.machine.control("device_add", place | {"driver": "qemu64-x86_64-cpu"})
        guest.wait_for("CPU 8", lambda: guest.succeeds(f"test -e {CPUS}/cpu8/online"))
    guest.afterwards(f"echo 0 >{CPUS}/cpu8/online")
    switch(guest, 1, 8)


def run(guest: Guest) -> None:
    guest.afterwards(f"for n in {{1..7}}; do echo 1 >{CPUS}/cpu$n/online; done")
    switch(guest, 0, 1, 4, 5, 6, 7)
    guest.start_profd()
    assert guest.status()["sampling"]["cpus"] == "0,2-3"
    guest.run(f"taskset -c 3 {guest.alias('spin_a', 'at_start')} 500")

    switch(guest, 0, 2)
    offline_at = float(guest.run("date +%s.%N"))
    guest.wait_for_sampling("0,3")
    # This one starts before the daemon can know that the CPU is back, so its exec goes unseen.
    unseen = guest.alias("spin_b", "unseen")
    guest.run(f"echo 1 >{CPUS}/cpu2/online; taskset -c 2 {unseen} 600000 >/dev/null & echo $! >pid")
    guest.afterwards("kill $(cat pid)")
    guest.wait_for_sampling("0,2-3")
    guest.wait_for("names", lambda: guest.snapshot("unseen.folded").count("hot_b", "unseen"))
    guest.run("kill $(cat pid)")
    guest.run(f"taskset -c 2 {guest.alias('spin_a', 'came_back')} 500")

    # Too quick for anything that only polls the list of online CPUs.
    guest.run(f"echo 0 >{CPUS}/cpu3/online; echo 1 >{CPUS}/cpu3/online")
    switch(guest, 1, 5)
    later = {"came_later": 5, "blinked": 3}
    # Linux 6.12 does not count QEMU 7.2's free socket as a possible CPU.
    if guest.run("uname -r").startswith("6.1."):
        plug_in_ninth_cpu(guest)
        later["plugged_in"] = 8
    guest.wait_for_sampling("0,2-3,5,8" if "plugged_in" in later else "0,2-3,5")
    for name, cpu in later.items():
        guest.run(f"taskset -c {cpu} {guest.alias('spin_a', name)} 500")

    recording = guest.snapshot("hotplug.tar.zst")
    samples = [sample for sample in recording.samples() if sample.runs("hot_a")]
    expected = {"at_start": 3, "came_back": 2} | later
    for name, cpu in expected.items():
        found = [sample.cpu for sample in samples if sample.comm == name]
        assert len(found) >= ENOUGH_SAMPLES and set(found) == {cpu}, (name, found)
    for listed in (recording.holes("cpu_offline"), holes(guest.recent_holes(), "cpu_offline")):
        assert any(hole["cpu"] == 3 for hole in listed), listed
        spans = [(seconds(h["start"]), seconds(h["end"])) for h in listed if h["cpu"] == 2]
        assert any(start <= offline_at <= end for start, end in spans), (offline_at, listed)
    assert guest.strict_status(f"--since @{offline_at:.3f}") == 4
