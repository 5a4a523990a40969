"""The host's perf names a bundle from the guest: replaced, contained, JIT and kernel code."""

from harness.guest import Guest


def contained(program: str, arguments: str) -> str:
    """Runs it as /mnt/app, with its own pids, /mnt and /tmp."""
    script = "mount -t tmpfs none /mnt; mount -t tmpfs none /tmp"
    script += f"; cp /usr/local/bin/{program} /mnt/app; exec /mnt/app {arguments}"
    return f"unshare --mount --pid --fork --mount-proc sh -ec '{script}'"


def run(guest: Guest) -> None:
    # Sampling only the CPU of the loads spares reading the CFI of everything else.
    guest.use_profd('sampling.cpus = "3"', stacks="unwind")
    guest.start_until_ready("warm", f"taskset -c 3 {guest.alias('spin_b', 'warm')} 600000")
    guest.wait_for_whole_stacks("warm")
    guest.run("systemctl stop warm")
    guest.afterwards("taskset -pc 0,1 $$")
    guest.run("taskset -pc 3 $$")
    guest.run("cp /usr/local/bin/spin_a /srv/deployed; cp /usr/local/bin/spin_b /srv/next")
    guest.run(
        "/srv/deployed 1500 | { read -r; mv /srv/next /srv/deployed; cat; }; rm /srv/deployed"
    )
    guest.run(f"{contained('spin_a', '1000')} & {contained('spin_b', '1000')}; wait $!")
    guest.run(contained("guest_load", "jit generated_loop 1500"))
    guest.run("guest_load udp 500")
    guest.run("taskset -pc 0,1 $$")

    recording = guest.snapshot("guest.tar.zst")
    recording.expect("hot_a", "deployed")
    recording.expect_none("hot_b", "deployed")
    for function in ("hot_a", "hot_b", "generated_loop"):
        recording.expect(function, "app")
    recording.expect("udp_sendmsg", "guest_load")
    for sample in recording.samples():
        if sample.runs("hot_[ab]") and sample.comm != "warm":
            assert sample.runs("main") and sample.runs("__libc_start_main.*"), sample
