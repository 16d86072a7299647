"""A disk that can really be filled."""

import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def mounted(folder, megabytes):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "none", folder]).returncode:
        raise PermissionError("mounting is not allowed here")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """Delete its `filler` to make room again."""
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))
