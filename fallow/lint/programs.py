"""Advice on the executable itself: whether the machines that the jobs ask for can start it."""

import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from fallow.classad import ClassAd, Expression
from fallow.lint.sample import Sample
from fallow.macros import Origin
from fallow.macros.errors import quoted
from fallow.submit import Template, advice
from fallow.submit.advice import Advice

_START = 1 << 16
_PROCESSORS = {  # by ELF's number: the Arch of the machines that can run it
    3: ("INTEL", "X86_64"),
    21: ("ppc64le", "PPC64"),
    22: ("s390x",),
    40: ("armv7l", "armv6l", "aarch64"),
    62: ("X86_64",),
    183: ("aarch64",),
    243: ("riscv64",),
}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe\0\0\0")
_INTERPRETERS = {".py": "python3", ".r": "Rscript", ".pl": "perl", ".rb": "ruby", ".jl": "julia", ".js": "node"}


class _System(NamedTuple):
    words: str
    opsys: str
    arches: tuple[str, ...] = ()


def start_of(path: str) -> bytes:
    """Empty for a file that cannot be read, which the submit itself reports."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(_START)
    except OSError:
        pass
    return b""


def unstartable(sample: Sample) -> Iterator[Advice]:
    cluster, seen = sample.cluster, set()
    for proc, spec in sample:
        if not spec.transfer_executable or spec.executable in seen:
            continue
        seen.add(spec.executable)
        start, name = start_of(spec.executable), os.path.basename(spec.executable)
        if not start or start.removeprefix(b"\xef\xbb\xbf").startswith(b"#!"):
            continue
        # The usual case, which is not worth loading the evaluator for.
        if _is_native(start, cluster.template) and not cluster.sets(proc, "Requirements"):
            continue
        yield from _judge(
            name, start, ClassAd() if spec.is_local else cluster.ad(proc), cluster.origin(proc, "executable")
        )


def _is_native(start: bytes, template: Template) -> bool:
    system = _system_of(start, "")
    return system is not None and system.opsys == template.opsys and template.arch in system.arches


def _judge(name: str, start: bytes, job: ClassAd, origin: Origin) -> Iterator[Advice]:
    extension = os.path.splitext(name)[1].lower()
    if system := _system_of(start, extension):
        if refusal := _refusal(job, system):
            yield advice.WRONG_SYSTEM.at(
                origin, f"{quoted(name)} is for {system.words}, but the jobs ask for {refusal}."
            )
    elif _refusal(job, _System("", "LINUX")):
        return
    elif b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
        fix = "Make what runs it the `executable`, and give this file in `arguments` and `transfer_input_files`."
        yield advice.WRONG_SYSTEM.at(origin, f"{quoted(name)} is neither a Linux program nor a script.", fix)
    elif re.search(rb"(?m)^\s*# ?!\s*/", start[:1000]):
        fix = "Move it to the very start, with no space before or between the two characters."
        yield advice.NO_SHEBANG.at(origin, f"the #! line of {quoted(name)} is not the first thing in it.", fix)
    elif extension in (".c", ".cc", ".cpp", ".f", ".f90", ".go", ".java", ".rs"):
        yield advice.WRONG_SYSTEM.at(origin, f"{quoted(name)} is source code.", "Compile it, and name the result.")
    else:
        interpreter = _INTERPRETERS.get(extension)
        fix = f"Make `#!/usr/bin/env {interpreter}` its first line." if interpreter else advice.NO_SHEBANG.fix
        yield advice.NO_SHEBANG.at(origin, f"{quoted(name)} does not start with a #! line.", fix)


def _system_of(start: bytes, extension: str) -> _System | None:
    if start.startswith(b"\x7fELF") and len(start) >= 20:
        arches = _PROCESSORS.get(struct.unpack_from(">H" if start[5] == 2 else "<H", start, 18)[0], ())
        return _System(f"Linux on {arches[0]}" if arches else "Linux", "LINUX", arches)
    if (start.startswith(b"MZ") and b"\0" in start) or extension in (".bat", ".cmd", ".ps1"):
        return _System("Windows", "WINDOWS")
    return _System("macOS", "macOS") if start.startswith(_MACH_O) else None


def _refusal(job: ClassAd, system: _System) -> str | None:
    """The requirement, of those on OpSys and Arch alone, that rules out every machine of this system."""
    requirements = job.get("Requirements")
    if not isinstance(requirements, Expression):
        return None
    from fallow.classad.clauses import clauses

    machines = [ClassAd({"OpSys": system.opsys, "Arch": arch}) for arch in system.arches]
    known = {"opsys", "arch"} if machines else {"opsys"}
    for clause in split.parts if (split := clauses(requirements)) and split.operator == "&&" else (requirements,):
        if clause.references and {reference.name for reference in clause.references} <= known:
            tried = machines or [ClassAd({"OpSys": system.opsys})]
            if all(clause.evaluate(my=job, target=machine) is False for machine in tried):
                return quoted(str(clause))
    return None
