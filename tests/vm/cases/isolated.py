"""By default an isolated CPU is not sampled, and nothing of profd interrupts it or runs there."""

from cases import tickless
from harness.guest import Guest

FULL = True
KERNEL_ARGUMENTS = tickless.KERNEL_ARGUMENTS
DROP_IN = "/run/systemd/system/profd.service.d/affinity.conf"
# Of every kind, on CPU 3.
COUNT = "awk 'NR > 1 { sum += $5 } END { print sum }' /proc/interrupts"


def interrupts_during(guest: Guest, script: str) -> int:
    before, after = guest.run(f"{COUNT}; {script}; {COUNT}").split()
    return int(after) - int(before)


def run(guest: Guest) -> None:
    guest.afterwards(f"systemctl stop profd; rm -r $(dirname {DROP_IN}); systemctl daemon-reload")
    guest.write(DROP_IN, "[Service]\nCPUAffinity=0-3\n")
    guest.run("systemctl daemon-reload")
    guest.start_profd()
    sampling = guest.status()["sampling"]
    assert (sampling["cpus"], sampling["isolated_cpus"]) == ("0-2,4-7", "2-3"), sampling
    text = guest.run("profctl status")
    assert "CPUs 3 are not sampled" in text and "CPUs 2 are interrupted" in text, text
    threads = f"/proc/{guest.unit_property('MainPID')}/task/*/status"
    allowed = guest.run(f"(grep -hs Cpus_allowed_list {threads} || true) | cut -f 2 | sort -u")
    assert allowed == "0-1", allowed

    # A few interrupts follow the start, so one quiet span is what counts.
    guest.start_until_ready("load", "taskset -c 3 spin_a 600000")
    guest.wait_for("quiet", lambda: interrupts_during(guest, "sleep 8") == 0)

    # Its exec was tracked all the same.
    guest.run("taskset -pc 1 $(systemctl show --value -p MainPID load)")
    guest.wait_for("names", lambda: guest.snapshot("moved.folded").count("hot_a", "spin_a"))
    guest.run("taskset -pc 3 $(systemctl show --value -p MainPID load)")

    guest.use_profd('sampling.cpus = "0-1"\nsampling.events = ["page-faults"]')
    assert interrupts_during(guest, "sleep 4") > 20
    assert "keeps the tick running" in str(guest.status()["warnings"])

    guest.use_profd('sampling.cpus = "all"')
    guest.wait_for("samples", lambda: guest.snapshot("all.folded", "--cpu 3").count("hot_a"))
