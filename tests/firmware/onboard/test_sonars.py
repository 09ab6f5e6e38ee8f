import os
import pty
import struct
import tty

import pytest

from firmware.drivers.platform_io import Machine
from firmware.drivers.sonars import SonarDriver
from firmware.pru import SONAR_ELF, layout
from firmware.pru.layout import Header, Sonar, SonarChannel
from hal import SONARS, Car, Ping
from hal.errors import BenchError

ELF_IMAGE = SONAR_ELF.read_bytes()


def read_core_state(car):
    return (car.root / "sys/class/remoteproc/remoteproc1/state").read_text().strip()


def test_sonar_driver_starts_and_stops_core(car):
    car.ping_overrides[3] = Ping(False, 450, 1234)
    with SonarDriver(car, ELF_IMAGE, Car()) as sonars:
        assert read_core_state(car) == "running"
        assert sonars.ping_sonar(3)[:4] == (3, 0, "ok", (False, 450, 1234))
    assert read_core_state(car) == "offline"


def test_shared_ram_maps_physical_address(car):
    with SonarDriver(car, ELF_IMAGE, Car()), (car.root / "dev/mem").open("rb") as memory:
        memory.seek(0x4A310004)
        assert memory.read(4) == b"\x01\x00OS"


def test_sonar_driver_replaces_running_program(car):
    (car.root / "sys/class/remoteproc/remoteproc1/state").write_text("running\n")
    with SonarDriver(car, ELF_IMAGE, Car()) as sonars:
        assert sonars.ping_sonar(2).status == "ok"


def test_sonar_driver_ignores_stale_startup_nonce(car):
    SonarDriver(car, ELF_IMAGE, Car()).close()
    car.start_core = lambda core, image: None
    with pytest.raises(BenchError, match="never reported its start-up"):
        SonarDriver(car, ELF_IMAGE, Car())
    assert read_core_state(car) == "offline"


def test_sonar_driver_rejects_other_layout_version(car):
    def start_core(core, image):
        ram = car.shared_ram
        ram[Header.MAGIC], ram[Header.STARTED] = layout.SONAR_MAGIC + 1, ram[Header.NONCE]

    car.start_core = start_core
    with pytest.raises(BenchError, match="layout version 2, not 1"):
        SonarDriver(car, ELF_IMAGE, Car())


def test_sonar_driver_never_returns_partial_record(car):
    with SonarDriver(car, ELF_IMAGE, Car()) as sonars:
        car.halt_time = 0
        car.shared_ram[Sonar.CHANNELS + SonarChannel.SEQUENCE] = 1
        with pytest.raises(BenchError, match=r"no reading of left .* heartbeat has stopped"):
            sonars.ping_sonar(0)


def test_sonar_driver_counts_overwritten_records(car):
    with SonarDriver(car, ELF_IMAGE, Car()) as sonars:
        sonars.start_free_running()
        assert [sonars.read_next_echo().number for _ in range(5)] == [0, 1, 2, 3, 4]
        car.sleep(0.19)
        assert (sonars.read_next_echo().number, sonars.missed_record_count) == (10, 1)


def test_sonar_driver_rejects_second_owner(car):
    with (
        SonarDriver(car, ELF_IMAGE, Car()),
        pytest.raises(BenchError, match="another process has locked PRU0"),
    ):
        SonarDriver(car, ELF_IMAGE, Car())


def test_wait_for_echo_polls_without_interrupts(car):
    machine = Machine(car.root)
    assert not machine.has_interrupts
    assert not machine.wait_for_echo(0, 0.001)


def test_wait_for_echo_wakes_on_interrupt_and_reenables_it(car):
    master_descriptors = []
    for number, name in enumerate(reversed(SONARS)):
        master_descriptor, slave_descriptor = pty.openpty()
        tty.setraw(slave_descriptor)
        master_descriptors.insert(0, master_descriptor)
        (directory := car.root / f"sys/class/uio/uio{number}").mkdir(parents=True)
        (directory / "name").write_text(f"sonarbench-{name}\n")
        (car.root / f"dev/uio{number}").symlink_to(os.ttyname(slave_descriptor))
    machine, enable_message = Machine(car.root), struct.pack("=I", 1)
    assert machine.has_interrupts
    assert os.read(master_descriptors[1], 4) == enable_message
    os.write(master_descriptors[1], struct.pack("=I", 7))
    assert not machine.wait_for_echo(0, 0.001)
    assert any(machine.wait_for_echo(1, 1) for _ in range(1000))
    assert os.read(master_descriptors[1], 4) == enable_message
    assert not machine.wait_for_echo(1, 0.001)
