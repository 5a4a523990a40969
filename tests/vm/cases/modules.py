"""Modules come and go, and each sample has the name that held at its time."""

from harness.guest import Guest

# Hash algorithms, each in a module of its name.
BEFORE, FIRST, SECOND = "md4", "rmd160", "wp512"


def hash_until_named(guest: Guest, module: str) -> None:
    program = guest.alias("guest_load", f"use_{module}")

    def named() -> bool:
        guest.run(f"{program} hash {module} 1000")
        return guest.snapshot("so-far.folded").count(f"{module}_.*", program) >= 10

    guest.wait_for(f"names in {module}", named)


def run(guest: Guest) -> None:
    guest.afterwards(f"modprobe -r {BEFORE} {FIRST} {SECOND}")
    guest.run(f"modprobe -a algif_hash {BEFORE}")
    guest.start_profd()
    hash_until_named(guest, BEFORE)
    guest.run(f"modprobe {FIRST}")
    hash_until_named(guest, FIRST)
    # The next module is free to take the addresses of the last two.
    guest.run(f"rmmod {BEFORE} {FIRST}; modprobe {SECOND}")
    hash_until_named(guest, SECOND)
    guest.run(f"rmmod {SECOND}")

    for name in ("modules.folded", "modules.tar.zst"):
        recording = guest.snapshot(name)
        for module in (BEFORE, FIRST, SECOND):
            recording.expect(f"{module}_.*", f"use_{module}")
            recording.expect_none(f"{module}_(update|transform|process.*)", f"use_(?!{module}).*")
