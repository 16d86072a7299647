"""Which programs a search has already backtested, in constant memory."""

import zlib

import numpy as np
from xxhash import xxh3_64_intdigest

from forven_core.markets.bars import Ints

_SLOTS = 1 << 26
CAPACITY = _SLOTS // 2  # past this, too many new programs would be taken for old ones


class Seen:
    """One bit for each hash value. A new program may be mistaken for an old one, but never the reverse."""

    def __init__(self, packed: bytes = b"") -> None:
        self._array = np.zeros(_SLOTS // 8, np.uint8)  # which NumPy puts on huge pages
        self._bits = self._array.data
        if packed:
            self._bits[:] = zlib.decompress(packed)

    def claim(self, program: bytes) -> int | None:
        """Marks the program, and gives its slot if it was new."""
        slot = xxh3_64_intdigest(program) % _SLOTS
        byte, bit = slot >> 3, 1 << (slot & 7)
        if self._bits[byte] & bit:
            return None
        self._bits[byte] |= bit
        return slot

    def update(self, slots: Ints) -> None:
        np.bitwise_or.at(self._array, slots >> 3, (1 << (slots & 7)).astype(np.uint8))

    def pack(self) -> bytes:
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        return packer.compress(self._bits) + packer.flush()
