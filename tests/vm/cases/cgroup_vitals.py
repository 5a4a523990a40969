"""top shows a unit's own vital signs, a process that grows, and an OOM kill."""

from harness.guest import Guest

API = "/system.slice/api.service"
# tail keeps the endless line in memory. The shell outlives it, and so does the cgroup.
LEAK = "sh -c '(head -c 40M /dev/zero; sleep 8; cat /dev/zero) | tail; sleep 600'"


def run(guest: Guest) -> None:
    guest.start_profd()
    spin = f"{guest.alias('spin_b', 'api')} 600000"
    guest.start_unit("api", spin, "-p CPUQuota=10% -p MemoryMax=64M")
    guest.start_unit("leak", LEAK, "-p MemoryMax=96M -p MemorySwapMax=0 -p OOMPolicy=continue")

    ask = "top --last 5m --unit leak"
    guest.wait_for("an OOM kill", lambda: bool(guest.profctl(ask)["top"].get("oom_kills")))
    leak = guest.profctl(ask)["top"]
    kills = leak["oom_kills"]
    assert [(k["cgroup"], int(k["kills"])) for k in kills] == [("/system.slice/leak.service", 1)]
    grown = leak["memory_changes"][0]
    assert grown["name"] == "tail" and int(grown["to_bytes"]) > 32 << 20, grown

    top = guest.profctl("top --last 6s --unit api")["top"]
    assert top["cgroup"] == API and not top.get("oom_kills"), top
    signs = [point["cgroup_vitals"] for point in top["timeline"] if point.get("cgroup_vitals")]
    assert max(sign["throttled"] for sign in signs) > 50, signs
    assert 0.05 < max(sign["cores"] for sign in signs) < 0.2, signs
    assert max(sign.get("memory_limit_bytes", 0) for sign in signs) == 64 << 20, signs
    assert API in guest.run("profctl --timeout 5m top --last 6s --unit api")
    assert "whole host" in guest.run("profctl --timeout 5m top --last 6s --unit api --unit leak")
