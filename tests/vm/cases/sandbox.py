"""Inside the unit's sandbox: priority, worker, others' private files, HTTP, captures.command."""

from harness.guest import Guest

COMMAND = """#!/bin/sh
set -e
for file; do test -s "$file"; head -c 1 "$file" >/dev/null; done
grep -q '^CapEff:.0*$' /proc/self/status
echo "$(id -un) $#" >/srv/outbox/ran
"""
SETTINGS = """sampling.cpus = "3"
captures.command = ["/usr/local/bin/after-capture"]
http.listen = "127.0.0.1:9464"
"""
# The drop-in that docs/operations.md gives for a command that writes files.
DROP_IN = "/etc/systemd/system/profd.service.d/outbox.conf"


def check_processes(guest: Guest) -> None:
    pid = guest.unit_property("MainPID")
    guest.expect_real_time_threads(pid)
    assert guest.run("cat /sys/fs/cgroup/profd.service/memory.min") != "0"
    workers = guest.run(f"ps -o pid= --ppid {pid}").split()
    assert workers
    for worker in workers:
        lines = guest.run(f"cat /proc/{worker}/status; echo Class: $(ps -o cls= {worker})")
        fields = {line.split(":")[0]: line.split()[1:] for line in lines.splitlines()}
        assert set(fields["Uid"] + fields["Gid"]) == {"65534"} and not fields["Groups"], fields
        assert int(fields["CapEff"][0], 16) == 0 and fields["Class"] != ["FF"], fields


def run(guest: Guest) -> None:
    guest.write("/usr/local/bin/after-capture", COMMAND, mode="755")
    guest.afterwards(f"rm -r /srv/outbox $(dirname {DROP_IN}); systemctl daemon-reload")
    guest.write(DROP_IN, "[Service]\nReadWritePaths=/srv/outbox\n")
    guest.run("install -d -o profd-command /srv/outbox; systemctl daemon-reload")
    # A program from before the start, where only its owner can look.
    guest.run("chmod 700 ~member; install -o member -m 700 /usr/local/bin/spin_a ~member/older")
    guest.start_until_ready("older", "taskset -c 3 ~member/older 600000", "--uid member -p CPUQuota=20%")
    guest.afterwards("systemctl stop profd")
    guest.start_profd(SETTINGS, stacks="unwind")
    guest.wait_for_whole_stacks("older")
    private = "systemd-run --quiet --wait --uid member -p PrivateTmp=yes taskset -c 3"
    guest.run(f"{private} sh -c 'cp /usr/local/bin/spin_b /tmp/private; exec /tmp/private 1000'")
    guest.run(f"{private} guest_load jit generated_loop 1500; systemctl stop older")
    guest.run(f"{private} guest_load udp 1000")
    check_processes(guest)

    recording = guest.snapshot("sandbox.folded")
    recording.expect("hot_a", "older")
    recording.expect("hot_b", "private")
    recording.expect("__libc_start_main.*", "private")
    recording.expect("generated_loop")
    recording.expect("udp_sendmsg", "guest_load")
    assert "profd_samples_total" in guest.run("curl -fsS http://127.0.0.1:9464/metrics")

    guest.run("profctl --timeout 5m snapshot --last 5s --keep")
    guest.wait_for("captures.command to succeed", lambda: "SUCCEEDED" in str(guest.captures()))
    assert guest.run("cat /srv/outbox/ran") == "profd-command 2"
