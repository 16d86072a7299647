"""What can be told of a network address from its text."""

import ipaddress


def is_loopback(name: str) -> bool:
    """No name is looked up, since its owner could point it anywhere."""
    try:
        address = ipaddress.ip_address(name.removeprefix("[").removesuffix("]"))
    except ValueError:
        return name.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
