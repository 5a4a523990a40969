"""A program that overlayfs has copied up gets names and rules, even once its process has ended."""

from harness.guest import Guest

MOUNT = """mkdir -p /srv/overlay/{lower,upper,work,root}; cd /srv/overlay
install -m 644 /usr/local/bin/spin_a lower/living
install -m 644 /usr/local/bin/spin_b lower/ended
install -m 644 /usr/local/bin/spin_a lower/replaced
mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none root
chmod +x root/*
"""
ROOT = "/srv/overlay/root"
# The ring must hold all that is sampled while profd is stopped.
SETTINGS = 'sampling.cpus = "3"\nsampling.ring_memory = "64MiB"\n'


def run(guest: Guest) -> None:
    guest.afterwards(f"cd /; umount {ROOT}; rm -r /srv/overlay")
    guest.run(MOUNT)
    guest.afterwards("systemctl stop profd")
    guest.start_profd(SETTINGS, stacks="unwind")
    guest.start_until_ready("living", f"taskset -c 3 {ROOT}/living 600000", "-p CPUQuota=20%")
    guest.wait_for_whole_stacks("living")
    guest.run("systemctl stop living")

    # While profd is stopped, so that only their paths lead to these files.
    pid = guest.unit_property("MainPID")
    guest.afterwards(f"kill -CONT {pid}")
    guest.run(
        f"kill -STOP {pid}; cd {ROOT}\n"
        "cp /usr/local/bin/spin_b other\n"
        "taskset -c 3 ./ended 500; taskset -c 3 ./replaced 500\n"
        f"mv other replaced; kill -CONT {pid}"
    )
    guest.wait_for(
        "the names of the ended process",
        lambda: guest.snapshot("ended.folded").count("hot_b", "ended"),
    )

    recording = guest.snapshot("overlay.folded")
    recording.expect("hot_a", "living")
    recording.expect("hot_b", "ended")
    recording.expect("__libc_start_main.*", "ended")
    recording.expect(".*", "replaced")
    recording.expect_none("hot_b", "replaced")
