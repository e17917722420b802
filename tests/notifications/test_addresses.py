"""Only the judgement: nothing here opens a connection."""

from ipaddress import ip_address, ip_network

import pytest

from hitl_console.notifications.addresses import refused_as

KINDS = {
    "loopback": "127.0.0.1 127.8.9.10 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "link-local": "169.254.1.1 fe80::1 fe80::1%eth0 ::ffff:169.254.1.1",
    "private": "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 0.0.0.0 198.18.0.1 fc00::1 fd12::1 "
    "fec0::1 2001::1 ::ffff:10.0.0.1 64:ff9b::a00:1",
    "reserved": "224.0.0.1 240.0.0.1 255.255.255.255 192.0.0.200 :: ::10.0.0.1 ff02::1 64:ff9b:1::1",
    "": "93.184.216.34 172.32.0.1 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822",
}


@pytest.mark.parametrize(
    ("address", "kind"), [(one, kind) for kind, many in KINDS.items() for one in many.split()]
)
def test_only_public_addresses_pass(address, kind):
    assert refused_as(ip_address(address), []) == kind


def test_an_allowed_network_lets_in_that_network_only():
    allowed = [ip_network("10.1.0.0/16")]
    judged = [
        refused_as(ip_address(one), allowed) for one in ("10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1", "::1")
    ]
    assert judged == ["", "", "private", "loopback"]
