"""Builds and caches the guest: Debian 12's ARMv7 kernel, the PRU modules that it lacks, and a root disk."""

import gzip
import hashlib
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hil.deploy.packages import DebianSystem, download_packages, get_cache_directory

CONFIGURE_SCRIPT = Path(__file__).with_name("configure-root")
ROOT_PACKAGES = "?essential usr-is-merged apt mawk systemd udev kmod dbus sudo openssh-server python3 socat"
ROOT_PACKAGES += " modemmanager busybox-static"
MODULE_SOURCES = (
    "soc/ti/pruss.c irqchip/irq-pruss-intc.c remoteproc/pru_rproc.[ch] remoteproc/remoteproc_*.h "
    "uio/uio_pdrv_genirq.c counter/counter-* counter/ti-eqep.c"
)
KBUILD = """
obj-m := pruss.o irq-pruss-intc.o pru_rproc.o uio_pdrv_genirq.o counter.o ti-eqep.o
counter-y := counter-core.o counter-sysfs.o counter-chrdev.o
"""
BOOT_MODULES = "virtio_mmio", "virtio_blk", "virtio_net", "virtio-rng", "crc32c_generic", "ext4", "configfs"
INIT_SCRIPT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mount -t devtmpfs none /dev
/busybox ifconfig eth0 10.0.2.15
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /lib/systemd/systemd
"""


def run_tool(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, check=False, **options)
    assert process.returncode == 0, f"{command}: {process.stderr.decode(errors='replace')[-3000:]}"
    return process.stdout


def ensure_image():
    """Return the directory with `kernel`, `initrd`, `root.ext4`, `host_key.pub` and the user's `key`."""
    recipe_hash = hashlib.sha256(Path(__file__).read_bytes() + CONFIGURE_SCRIPT.read_bytes()).hexdigest()
    image_directory = get_cache_directory() / f"kernel-guest-{recipe_hash[:12]}"
    if not image_directory.exists():
        image_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=image_directory.parent) as work_directory:
            build_image(Path(work_directory)).rename(image_directory)
    return image_directory


def download(names, architecture="armhf"):
    """Return the files of the packages `names` and of all their dependencies, by package name."""
    keyring = Path("/usr/share/keyrings/debian-archive-keyring.gpg").read_bytes()
    paths = download_packages(DebianSystem("bookworm", architecture, "", keyring), names.split())
    return {path.name.partition("_")[0]: path for path in paths}


def extract_package(path, directory):
    """Extract the package's files, and return their names."""
    archive = run_tool("dpkg-deb", "--fsys-tarfile", path)
    return (
        run_tool("tar", "-xpv", "--keep-directory-symlink", "-C", directory, input=archive)
        .decode()
        .split("\n")
    )


def build_image(work_directory):
    root, output_directory = work_directory / "root", work_directory / "image"
    output_directory.mkdir()
    unpack_root(root)
    run_tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", output_directory / "key")
    run_tool("sh", CONFIGURE_SCRIPT, root, output_directory / "key.pub", umask=0o022)
    shutil.copy(root / "etc/ssh/ssh_host_ed25519_key.pub", output_directory / "host_key.pub")
    kernel_packages = download("linux-image-armmp linux-headers-armmp")
    (kernel_name,) = (name for name in kernel_packages if name.startswith("linux-image-6"))
    release = kernel_name.removeprefix("linux-image-")
    extract_package(kernel_packages[kernel_name], root)
    shutil.copy(root / f"boot/vmlinuz-{release}", output_directory / "kernel")
    for module_path in build_modules(work_directory / "build", kernel_packages, release):
        shutil.copy(module_path, root / f"lib/modules/{release}/kernel")
    run_tool("/sbin/depmod", "-b", root, release)
    (output_directory / "initrd").write_bytes(build_initrd(work_directory / "initrd", root, release))
    # Under fakeroot, every file belongs to root.
    run_tool("fakeroot", "/sbin/mke2fs", "-q", "-t", "ext4", "-d", root, output_directory / "root.ext4", "1G")
    return output_directory


def unpack_root(root):
    """Unpack the packages, and record them as installed. No ARM program runs, so this needs no privileges."""
    for name in ("bin", "lib", "sbin"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    (info_directory := root / "var/lib/dpkg/info").mkdir(parents=True)
    entries = []
    for name, path in download(ROOT_PACKAGES).items():
        file_names = [line[1:].rstrip("/") or "/." for line in extract_package(path, root) if line]
        (info_directory / f"{name}.list").write_text("\n".join(file_names) + "\n")
        entries.append(run_tool("dpkg-deb", "--field", path) + b"Status: install ok installed\n")
    info_directory.with_name("status").write_bytes(b"\n".join(entries))
    run_tool(sys.executable, "-m", "compileall", "-q", "-s", root, "-p", "/", root / "usr/lib/python3.11")


def build_modules(directory, kernel_packages, release):
    (source_directory := directory / "modules").mkdir(parents=True)
    host_architecture = run_tool("dpkg", "--print-architecture").decode().strip()
    host_packages = download("linux-kbuild-6.1 linux-source-6.1", host_architecture)
    common_headers = f"linux-headers-{release.replace('armmp', 'common')}"
    for name in (f"linux-headers-{release}", common_headers):
        extract_package(kernel_packages[name], directory)
    for name in ("linux-kbuild-6.1", "linux-source-6.1"):
        extract_package(host_packages[name], directory)
    run_tool(
        *("tar", "-xf", directory / "usr/src/linux-source-6.1.tar.xz", "--strip-components=1"),
        *("--transform=s,.*/,flat/,", "-C", source_directory, "--wildcards"),
        *(f"*/drivers/{pattern}" for pattern in MODULE_SOURCES.split()),
    )
    # The host's modpost has the host's sizes of the device tables, so the ARM one runs under qemu.
    (arm_directory := directory / "arm").mkdir()
    for name in ("linux-kbuild-6.1", "libc6"):
        extract_package(kernel_packages[name], arm_directory)
    modpost_path = "usr/lib/linux-kbuild-6.1/scripts/mod/modpost"
    command = ["qemu-arm-static", "-L", str(arm_directory), f"{arm_directory / modpost_path}.real-lsb-32"]
    (directory / modpost_path).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    (source_directory / "Kbuild").write_text(KBUILD)
    run_tool(
        *(
            "make",
            "-C",
            directory / "usr/src" / common_headers,
            f"O={directory}/usr/src/linux-headers-{release}",
        ),
        *(f"M={source_directory}", "ARCH=arm", "CROSS_COMPILE=arm-linux-gnueabihf-", "modules"),
    )
    return list(source_directory.glob("*.ko"))


def build_initrd(directory, root, release):
    for name in ("dev", "root"):
        (directory / name).mkdir(parents=True)
    shutil.copy(root / "bin/busybox", directory)
    (directory / "init").write_text(INIT_SCRIPT)
    (directory / "init").chmod(0o755)
    commands = run_tool("/sbin/modprobe", "-d", root, "-S", release, "--show-depends", "-a", *BOOT_MODULES)
    module_paths = dict.fromkeys(word for word in commands.decode().split() if word.endswith(".ko"))
    for index, module_path in enumerate(module_paths):
        shutil.copy(module_path, directory / f"{index:02}.ko")
    file_names = "\n".join(path.name for path in directory.iterdir()).encode()
    return gzip.compress(run_tool("cpio", "-o", "-H", "newc", "-R", "0:0", input=file_names, cwd=directory))
