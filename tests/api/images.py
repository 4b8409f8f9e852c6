"""What C memory should hold, as a value that can be written there or compared with it."""

import ctypes

from standin.wire import peek, poke


class Image(dict):
    """By offset: bytes, or the `Image` to which the pointer there leads."""

    @property
    def size(self):
        ends = (at + (8 if isinstance(p, Image) else len(p)) for at, p in self.items())
        return max(ends, default=0)

    def shifted(self, distance):
        return Image({at + distance: part for at, part in self.items()})

    def differences(self, address, where):
        if not address:
            yield f"{where} is null"
            return
        for at, part in self.items():
            place = f"{where}+{at}"
            if isinstance(part, Image):
                yield from part.differences(peek(address + at), place)
            elif (found := ctypes.string_at(address + at, len(part))) != part:
                yield f"{place} holds {found.hex()}, not {part.hex()}"

    def write(self, address):
        """The memory behind its pointers lasts as long as this does."""
        for at, part in self.items():
            if isinstance(part, Provided):
                part.write(peek(address + at))
            else:
                poke(address + at, part.placed() if isinstance(part, Image) else part)

    def placed(self):
        """The address of memory that holds this."""
        self.memory = ctypes.create_string_buffer(self.size + 256)
        self.write(ctypes.addressof(self.memory))
        return ctypes.addressof(self.memory)


class Provided(Image):
    """Memory that the caller of the driver has already put behind the pointer."""


def word(number, size):
    return Image({0: (number % (1 << 8 * size)).to_bytes(size, "little")})


def pointer_to(image):
    return Image({0: image})
