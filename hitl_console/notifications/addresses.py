"""Which addresses a webhook may reach."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
# Older Pythons hold most of this block to be global.
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")


def refused_as(address: IPv4Address | IPv6Address, allowed: Iterable[IPv4Network | IPv6Network]) -> str:
    """The kind of address that this is, if it is neither public nor allowed; else nothing."""
    if isinstance(address, IPv6Address):
        address = _ipv4_inside(address) or address
    if any(address in network for network in allowed):
        return ""
    if address.is_loopback:
        return "loopback"
    if address.is_link_local:
        return "link-local"
    if address.is_multicast or address.is_reserved or address in _PROTOCOL_ASSIGNMENTS:
        return "reserved"
    if not address.is_global or (isinstance(address, IPv6Address) and address.is_site_local):
        return "private"
    return ""


def _ipv4_inside(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour
