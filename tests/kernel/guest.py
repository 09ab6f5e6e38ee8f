"""Boots the guest under qemu. Its RAM is a shared file, so tests read and write the devices' registers."""

import mmap
import os
import socket
import subprocess
import time
import tty
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from tests.kernel.guest_image import run_tool

RAM_ADDRESS = 0x4000_0000
RAM_MEGABYTES = 248  # qemu puts the initrd in the middle, which must be clear of the devices' addresses
MACHINE_OPTIONS = f"-M virt,highmem=off -cpu cortex-a15 -m {RAM_MEGABYTES} -nodefaults -display none".split()
# Debian's kernel has IO_STRICT_DEVMEM, and here the PRUs' memory is reserved RAM.
KERNEL_ARGUMENTS = "console=ttyAMA0 earlycon quiet panic=-1 iomem=relaxed uio_pdrv_genirq.of_id=uio"
KERNEL_ARGUMENTS += " net.ifnames=0 mitigations=off apparmor=0 audit=0 systemd.show_status=no"


def wait_until(predicate, description, timeout=120, interval=0.5):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for {description}"
        time.sleep(interval)


class Guest:
    def __init__(self, directory, image_directory, port):
        self.ssh_settings = [
            *(
                f"Port={port}",
                f"IdentityFile={image_directory}/key",
                "IdentitiesOnly=yes",
                "IdentityAgent=none",
            ),
            *(f"UserKnownHostsFile={directory}/known_hosts", "BatchMode=yes", "ProxyCommand=none"),
            *("ConnectTimeout=120", "ServerAliveInterval=120"),
        ]
        self.ssh_command = ["ssh", "-F", "none", *(f"-o{setting}" for setting in self.ssh_settings)]
        self.ssh_command += [
            f"-oControlPath={directory}/ssh",
            "-oControlMaster=auto",
            "-oControlPersist=yes",
            "root@127.0.0.1",
        ]
        with (directory / "ram").open("r+b") as ram_file:
            self.ram = memoryview(mmap.mmap(ram_file.fileno(), 0))

    def map_memory(self, address, size, item_format="I"):
        return self.ram[address - RAM_ADDRESS :][:size].cast(item_format)

    def build_command(self, script):
        """Return the command line that runs the shell script `script` in the guest, as root."""
        return [*self.ssh_command, f"set -e; {script}"]

    def run_script(self, script, stdin=b""):
        return run_tool(*self.build_command(script), input=stdin, timeout=1800).decode().strip()

    def run_python(self, source):
        return self.run_script("cd /opt/sonarbench; python3 -", source.encode())

    def start_python(self, source):
        """Start `source` in the install directory. Return the ssh process, with text pipes."""
        command = self.build_command(f"cd /opt/sonarbench; exec python3 -c {quote(source)}")
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def get_unit_state(self, unit):
        return self.run_script(f"systemctl show --value -p LoadState -p ActiveState {unit}").split()

    def wait_for_open_file(self, process_name, path):
        """Wait until such a process has `path` open. The loop uses shell built-ins, which cost little."""
        self.run_script(
            f"""until
                for directory in /proc/[0-9]*; do
                    read name <$directory/comm && [ "$name" = {process_name} ] || continue
                    for link in $directory/fd/*; do [ $link -ef {path} ] && exit; done
                done 2>/dev/null; false
            do sleep 1; done"""
        )

    @contextmanager
    def open_usb_port(self):
        """Yield the path of a pseudo-terminal that is relayed to the USB host's end of the gadget's port."""
        master_descriptor, slave_descriptor = os.openpty()
        tty.setraw(slave_descriptor)
        command = self.build_command("exec socat -d -d - /dev/ttyACM0,raw,echo=0")
        with subprocess.Popen(
            command, stdin=master_descriptor, stdout=master_descriptor, stderr=subprocess.PIPE
        ) as relay:
            try:
                assert any(b"starting data transfer" in line for line in relay.stderr), "socat failed"
                yield os.ttyname(slave_descriptor)
            finally:
                relay.terminate()
                os.close(slave_descriptor)
                os.close(master_descriptor)


def build_device_tree(directory, overlay):
    """Apply `overlay` to qemu's tree and the AM335x's devices, as U-Boot would. Return the result's path."""
    run_tool("qemu-system-arm", *MACHINE_OPTIONS, "-M", f"dumpdtb={directory}/qemu.dtb")
    source = run_tool("dtc", "-O", "dts", directory / "qemu.dtb")
    source += Path(__file__).with_name("board.dtsi").read_bytes()
    run_tool("dtc", "-@", "-o", directory / "base.dtb", "-", input=source)
    (directory / "overlay.dtbo").write_bytes(overlay)
    run_tool(
        "fdtoverlay", "-i", directory / "base.dtb", "-o", directory / "board.dtb", directory / "overlay.dtbo"
    )
    return directory / "board.dtb"


@contextmanager
def boot_guest(directory, image_directory, overlay):
    """Yield a `Guest` that has booted with `overlay`. It has no route out, and its disk is temporary."""
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    (directory / "known_hosts").write_text(
        f"[127.0.0.1]:{port} {(image_directory / 'host_key.pub').read_text()}"
    )
    with (directory / "ram").open("wb") as ram_file:
        ram_file.truncate(RAM_MEGABYTES << 20)
    (console_path := directory / "console.txt").touch()
    options = {
        "-object": f"memory-backend-file,id=ram,size={RAM_MEGABYTES}M,mem-path={directory}/ram,share=on",
        "-M": "memory-backend=ram",
        "-kernel": image_directory / "kernel",
        "-initrd": image_directory / "initrd",
        "-dtb": build_device_tree(directory, overlay),
        "-append": KERNEL_ARGUMENTS,
        "-serial": f"file:{console_path}",
        "-drive": f"id=root,if=none,format=raw,snapshot=on,file={image_directory}/root.ext4",
        "-netdev": f"user,id=network,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22",
    }
    devices = "virtio-blk-device,drive=root", "virtio-net-device,netdev=network", "virtio-rng-device"
    arguments = [*options.items(), *(("-device", device) for device in devices)]
    command = ["qemu-system-arm", *MACHINE_OPTIONS, "-no-reboot"]
    with subprocess.Popen(
        [*command, *(word for pair in arguments for word in pair)], stdin=subprocess.DEVNULL
    ) as qemu:
        try:

            def has_booted():
                assert qemu.poll() is None, console_path.read_text(errors="replace")
                return b"guest is ready" in console_path.read_bytes()

            wait_until(has_booted, f"the boot; see {console_path}", timeout=900)
            yield Guest(directory, image_directory, port)
        finally:
            qemu.kill()
            (directory / "ram").unlink()
