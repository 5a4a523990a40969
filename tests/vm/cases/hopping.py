"""Short processes that fork on one of 8 CPUs, exec on a second and run on a third."""

from harness.guest import Guest

SCRIPT = """
for n in {0..15}; do
  for program in spin_a spin_b; do
    taskset -c $((n % 8)) taskset -c $(((n + 3) % 8)) $program 40 >/dev/null &
  done
  wait
done
"""


def run(guest: Guest) -> None:
    guest.use_profd()
    scans = guest.status()["proc_scans_total"]
    guest.run(SCRIPT)
    recording = guest.snapshot("hopping.tar.zst")
    for program, own, other in (("spin_a", "hot_a", "hot_b"), ("spin_b", "hot_b", "hot_a")):
        recording.expect(own, program)
        recording.expect_none(other, program)
        recording.expect_none(own, f"(?!{program}).*")
    for sample in recording.samples():
        if sample.comm.startswith("spin_") and sample.frames[0].address < 1 << 63:
            assert sample.frames[0].binary != "[unknown]", sample
    assert guest.status()["proc_scans_total"] == scans
