"""Runs pytest as root in a QEMU guest that sees this machine's files, cannot change them, and has no network.

    python -m tests.vm.boot [PYTEST ARGUMENTS]

The guest's first process is this machine's systemd, which has only `UNITS` and the units that tests add.
VM_ROOT names the folder that Debian's kernel and busybox-static packages are installed or unpacked in: `/` by default.
VM_ACCEL=kvm is much faster than the default, which emulates the processor and so works anywhere.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).parents[2]
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay", "evdev", "uinput")
MODULE_FOLDERS = ("drivers/virtio", "drivers/input", "net/9p", "fs/9p", "fs/netfs", "fs/fscache", "fs/overlayfs")
QEMU = "qemu-system-x86_64"
SYSTEMD = "/lib/systemd/systemd"
LONGEST_RUN = 3600
PASSED = "pytest ended with status 0"

INIT = """#!/busybox sh
/busybox mkdir -p /bin /proc /host /changes /new
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin
depmod
for module in {modules}; do modprobe $module; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs -o mode=755 changes /changes
mkdir /changes/files /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/files,workdir=/changes/work root /new
rm -f /new/.dockerenv
echo guest > /new/etc/hostname
mount -t tmpfs -o mode=755 run /new/run
mkdir -p /new/run/systemd/system
cp /busybox /tests /new/run
cp /units/* /new/run/systemd/system
export SYSTEMD_UNIT_PATH=/run/systemd/system SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none
exec switch_root /new {systemd} --unit=tests.service --show-status=no
"""
TESTS = """export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LANG=C.UTF-8 FALLOW_IN_VM=1
cd {project} && (echo 0 > /sys/fs/cgroup/cgroup.procs && exec {pytest})
echo "pytest ended with status $?"
/run/busybox poweroff -f
"""
# Delegate turns the controllers on in the root cgroup, where pytest then goes to be the jobs' sibling, as an owner is.
UNITS = {
    "tests.service": "[Service]\nExecStart=sh /run/tests\nStandardOutput=tty\nDelegate=yes\nSlice=-.slice\n",
    "sysinit.target": "[Unit]\n",
}


def make_initrd(folder, busybox, modules, arguments):
    (tree := folder / "tree").mkdir()
    shutil.copy(busybox, tree / "busybox")
    for name in MODULE_FOLDERS:
        if (source := modules / "kernel" / name).is_dir():
            shutil.copytree(source, tree / "lib/modules" / modules.name / "kernel" / name)
    pytest = [sys.executable, "-m", "pytest", "--timeout=900", "--color=no", "-o", "testpaths=tests/vm", *arguments]
    (tree / "tests").write_text(TESTS.format(project=shlex.quote(str(PROJECT)), pytest=shlex.join(pytest)))
    (tree / "units").mkdir()
    for name, text in UNITS.items():
        (tree / "units" / name).write_text(text)
    (tree / "init").write_text(INIT.format(modules=" ".join(MODULES), systemd=SYSTEMD))
    (tree / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    with (initrd := folder / "initrd").open("wb") as file:
        subprocess.run([busybox, "cpio", "-o", "-H", "newc"], input=names.encode(), stdout=file, cwd=tree, check=True)
    return initrd


def main(arguments):
    root = Path(os.environ.get("VM_ROOT", "/")).resolve()
    kernels = sorted(root.glob("boot/vmlinuz-*"), key=lambda path: path.stat().st_mtime)
    busybox = shutil.which("busybox", path=f"{root}/bin:{root}/usr/bin")
    if not (kernels and busybox and shutil.which(QEMU) and shutil.which(SYSTEMD)):
        return "The guest needs Debian's qemu-system-x86, linux-image-amd64, busybox-static and systemd. Install them."
    version = kernels[-1].name.removeprefix("vmlinuz-")
    modules = next(path for top in ("lib", "usr/lib") if (path := root / top / "modules" / version).is_dir())
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *("timeout", "--foreground", str(LONGEST_RUN), QEMU, "-accel", os.environ.get("VM_ACCEL", "tcg")),
            *("-smp", "2", "-m", "2048", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
            *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
            *("-kernel", kernels[-1], "-initrd", make_initrd(Path(folder), busybox, modules, arguments)),
            *("-nic", "none", "-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"),
        ]
        passed = False
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as guest:
            for line in guest.stdout:
                print(line, end="", flush=True)
                passed |= line.strip() == PASSED
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
