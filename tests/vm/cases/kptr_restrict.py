"""With kernel addresses hidden, profd says so, names user code and misnames nothing."""

from harness.guest import Guest

SYMBOLS = "/var/lib/profd/symbols"


def run(guest: Guest) -> None:
    guest.sysctl("kernel.kptr_restrict", 2)
    # Names that were read earlier in this boot would still be right.
    guest.afterwards(f"systemctl stop profd; rm -r {SYMBOLS}; mv /root/symbols {SYMBOLS}")
    guest.run(f"systemctl stop profd; mkdir -p {SYMBOLS}; mv {SYMBOLS} /root/symbols")
    guest.start_profd()
    guest.run("spin_a 500; guest_load udp 500")
    guest.wait_for("a warning", lambda: "kptr_restrict" in str(guest.status().get("warnings")))
    assert guest.run("sysctl -n kernel.kptr_restrict") == "2"
    guest.snapshot("hidden.folded").expect("hot_a", "spin_a")

    # The danger is that perf falls back on the symbols of the kernel that it runs on.
    recording = guest.snapshot("hidden.tar.zst")
    recording.expect("hot_a", "spin_a")
    frames = [frame for sample in recording.samples() for frame in sample.frames]
    names = {frame.function for frame in frames if frame.address >= 1 << 63}
    assert names == {"[unknown]"}, names
