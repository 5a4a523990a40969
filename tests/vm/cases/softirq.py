"""Softirq work on an otherwise idle CPU is in a default snapshot, and the idle loop is not."""

from harness.guest import Guest
from harness.recording import ENOUGH_SAMPLES

STEERING = "/sys/class/net/lo/queues/rx-0/rps_cpus"


def run(guest: Guest) -> None:
    # CPU 2 sends, and CPU 6 gets the work of receiving.
    guest.afterwards(f"echo 0 >{STEERING}")
    guest.run(f"echo {1 << 6:x} >{STEERING}")
    guest.use_profd(stacks="unwind")

    def seen() -> bool:
        guest.run("taskset -c 2 guest_load udp 2000")
        recording = guest.snapshot("softirq.folded", "--cpu 6")
        idle_task = [s for s in recording.samples() if s.comm.startswith("swapper")]
        halted = [s for s in idle_task if "safe_halt" in s.frames[0].function]
        assert not halted, halted
        return sum(sample.runs("net_rx_action") for sample in idle_task) >= ENOUGH_SAMPLES

    guest.wait_for("softirq samples of the idle task", seen)
    assert int(guest.status()["idle_samples_total"]) > 0

    guest.use_profd("sampling.include_idle = true")

    def idle_loop_seen() -> bool:
        samples = guest.snapshot("idle.folded", "--cpu 6").samples()
        return any("safe_halt" in sample.frames[0].function for sample in samples)

    guest.wait_for("samples of the idle loop", idle_loop_seen)
