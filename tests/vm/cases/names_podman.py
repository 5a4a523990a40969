"""A sample from a real Podman container is found by its name, after the container is deleted."""

from harness.containers import IMAGE, ROOT, SPIN, expect_only, pack_root
from harness.guest import Guest


def run(guest: Guest) -> None:
    pack_root(guest)
    guest.afterwards("podman rmi --all --force")
    guest.run(f"podman import --quiet {ROOT} {IMAGE}")
    guest.use_profd()
    its_id = guest.run(f"podman create --rm --name checkout --network none {IMAGE} {SPIN} 2000")
    guest.run("podman start --attach checkout")
    assert not guest.succeeds(f"grep -rq {its_id} /var/lib/containers/storage/*-containers")

    expect_only(guest, "--container checkout", id=its_id, name="checkout", image=IMAGE)
    guest.snapshot("checkout.folded", "--container checkout").expect("hot_a", "spin_a")
