"""With every CPU saturated and memory running out again and again, the service still answers."""

from harness.guest import Guest

FULL = True
CPUS = range(8)
LEFT_KIB = 96 * 1024
# tail keeps the endless line in memory, and so evicts the page cache until it is killed.
HOG_OPTIONS = "-p OOMScoreAdjust=1000 -p Restart=always -p StartLimitIntervalSec=0"


def oom_kills(guest: Guest) -> int:
    return int(guest.run("grep ^oom_kill /proc/vmstat").split()[1])


def run(guest: Guest) -> None:
    guest.start_profd(frequency=19)  # Eight busy CPUs are much to emulate.
    pid = guest.status()["pid"]
    libc = guest.run(f"grep -A30 'r-xp.*/libc.so' /proc/{pid}/smaps | grep -m1 VmFlags")
    assert "lo" in libc.split(), "the C library's code is not locked in memory"
    guest.afterwards("umount /mnt")
    available = int(guest.run("grep ^MemAvailable /proc/meminfo").split()[1])
    guest.run("mount -t tmpfs -o size=100% ballast /mnt")
    guest.run(f"fallocate -l {available - LEFT_KIB}KiB /mnt/ballast")
    spinners = f"for cpu in {' '.join(map(str, CPUS))}; do taskset -c $cpu spin_a 1e9 & done; wait"
    guest.write("/run/spinners", spinners)
    guest.start_unit("spinners", "sh /run/spinners")
    guest.wait_for("the spinners", lambda: guest.attempt("pgrep -cx spin_a").output == b"8\n")
    kills = oom_kills(guest)
    guest.start_unit("hog", "tail /dev/zero", HOG_OPTIONS)
    guest.wait_for("memory to run out", lambda: oom_kills(guest) > kills)

    status = guest.status()
    assert status["recording"] and status["pid"] == pid, status
    samples = guest.snapshot("starved.data", "--comm spin_a").samples()
    assert {sample.cpu for sample in samples} >= set(CPUS), f"{len(samples)} samples"
    guest.snapshot("starved.folded").expect("hot_a", "spin_a")

    kills = oom_kills(guest)
    guest.wait_for("memory to run out again", lambda: oom_kills(guest) > kills)
    assert guest.status()["pid"] == pid
