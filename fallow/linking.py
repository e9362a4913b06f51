"""How a Linux program is linked, which decides whether DMTCP can get into it."""

import errno
import os
import struct

_ELF = b"\x7fELF"
_HEADER = "4xB11xH14xQ14xHH"
"""The class, the type, and the offset, size and number of the program headers, of a 64-bit file."""
_64_BITS, _EXECUTABLE, _SHARED = 2, 2, 3
_PT_DYNAMIC, _PT_INTERP = 2, 3
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x8000000
_DEEPEST_SCRIPT = 5


def behind(program: str) -> str:
    """The binary that runs a program, which for a script is its interpreter. Raises what starting it would."""
    for _ in range(_DEEPEST_SCRIPT):
        with open(program, "rb") as file:
            line = file.readline(256)
        if not os.access(program, os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), program)
        if line.startswith(_ELF):
            return program
        if not (line.startswith(b"#!") and line[2:].split()):
            break
        program = os.fsdecode(line[2:].split()[0])
    raise OSError(errno.ENOEXEC, os.strerror(errno.ENOEXEC), program)


def is_program(path: str) -> bool:
    """A binary that can be started, and not a script, a library or an object file."""
    return _linking(path) is not None


def obstacle(path: str) -> str | None:
    """Why this binary cannot be checkpointed, and what to do."""
    match _linking(path):
        case "static":
            return f"{path} is statically linked, so it cannot be checkpointed. Link it without -static"
        case "32-bit":
            return f"{path} is a 32-bit program, so it cannot be checkpointed. Build it without -m32"
    return None


def _linking(path: str) -> str | None:
    with open(path, "rb") as file:
        if not (header := file.read(64)).startswith(_ELF) or len(header) < 64:
            return None
        order = "<" if header[5] == 1 else ">"
        bits, kind, start, size, count = struct.unpack_from(order + _HEADER, header)
        if kind not in (_EXECUTABLE, _SHARED):
            return None
        if bits != _64_BITS:
            return "32-bit"
        try:
            segments = {}
            for index in range(count):
                file.seek(start + index * size)
                what, offset, length = struct.unpack(order + "I4xQ16xQ", file.read(40))
                segments[what] = offset, length
            if _PT_INTERP in segments:
                return "dynamic"
            offset, length = segments.get(_PT_DYNAMIC, (0, 0))
            file.seek(offset)
            tags = dict(struct.iter_unpack(order + "QQ", file.read(min(length, 1 << 16))))
        except (struct.error, ValueError, OverflowError):
            return None
    return "static" if kind == _EXECUTABLE or tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE else None
