"""The test machine is what the other tests take it for."""

import socket


def test_it_starts_whole_with_its_arrays_pools_and_container(guest):
    assert guest.run("systemctl is-system-running") == "running\n"
    mounted = guest.run("findmnt --list --noheadings --output TARGET").split()
    assert {f"/srv/{name}" for name in ("raid", "fast", "data", "butter", "tank")} <= set(mounted)
    assert "[UU]" in guest.run("cat /proc/mdstat")
    assert guest.run("zpool list -H -o name,health") == "tank\tONLINE\n"
    assert guest.run("docker ps --format '{{.Names}}'", "nas") == "web\n"


def test_its_network_does_not_reach_the_host(guest):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        # Without restrict=on, QEMU would pass this address on to the host's loopback.
        result = guest.attempt(f"busybox nc -w 3 10.0.2.2 {port}")
    assert result.returncode == 1
    assert result.stderr.startswith("nc: ")
