import errno
import threading
import time

import pytest

from firmware.drivers.compass import CompassDriver
from firmware.drivers.i2c_bus import TimeoutI2cBus
from hal import Car
from hal.decode import decode_compass
from hal.signals import COMPASS_REGISTERS
from hil.virtual.beaglebone.compass import COMPASS_CHIPS, FakeI2cBus, Hmc5883lChip, Qmc5883lChip, Qmc5883pChip


@pytest.fixture(params=COMPASS_CHIPS.values())
def chip(request, car):
    chip = request.param(car.get_time, lambda: (0.1, 0.2, -0.4))
    car.i2c = FakeI2cBus(chip)
    return chip


def collect_samples(car, compass, duration):
    samples = []
    for _ in range(round(duration / 0.03)):
        car.sleep(0.03)
        samples.append(compass.read_sample())
    return samples


def test_compass_sample_is_identical_for_all_chips(car, chip):
    assert COMPASS_REGISTERS.unpack(CompassDriver(car).read_sample()) == (109, -436, 218)


def test_compass_sample_tracks_field(car, chip):
    compass = CompassDriver(car)
    collect_samples(car, compass, 1)
    chip.field = lambda: (-0.2, 0, -0.4)
    assert decode_compass(collect_samples(car, compass, 0.09)[-1], Car().compass) == (180, 0.2)


def test_compass_overflow_decodes_to_no_heading(car, chip):
    chip.field = lambda: (12, 0, 0)
    assert decode_compass(CompassDriver(car).read_sample(), Car().compass) == (None, None)


def test_compass_ignores_stale_gain_setting(car):
    car.chip.field = lambda: (0.1, 0.2, -0.4)
    car.chip.write(1, 0xE0)
    car.chip.write(2, 0)
    car.sleep(1)
    assert COMPASS_REGISTERS.unpack(CompassDriver(car).read_sample()) == (109, -436, 218)


def test_compass_recovers_after_reconnection(car, chip):
    compass = CompassDriver(car)
    expected_sample, chip.is_connected = compass.read_sample(), False
    assert set(collect_samples(car, compass, 1)) == {None}
    chip.power_up()
    chip.is_connected = True
    samples = collect_samples(car, compass, 1)
    assert samples[-1] == expected_sample
    assert set(samples) == {None, expected_sample}


def test_compass_recovers_after_brownout(car, chip):
    compass = CompassDriver(car)
    expected_sample = compass.read_sample()
    chip.power_up()
    samples = collect_samples(car, compass, 1)
    assert samples[-1] == expected_sample
    assert set(samples) == {None, expected_sample}


def test_compass_returns_none_without_chip(car):
    car.i2c = FakeI2cBus()
    assert set(collect_samples(car, CompassDriver(car), 1)) == {None}


def test_zero_registers_decode_to_no_heading_with_calibration():
    assert decode_compass(bytes(6), Car.from_dict({"compass": {"offset": [40, -90]}}).compass) == (None, None)


def test_compass_returns_none_for_zero_registers(car, chip):
    chip.field = lambda: (0, 0, 0)
    assert CompassDriver(car).read_sample() is None


def test_compass_rejects_chip_that_does_not_retain_settings(car):
    imitation = Hmc5883lChip(car.get_time)
    imitation.write = lambda register, value: None
    car.i2c = FakeI2cBus(imitation, Qmc5883lChip(car.get_time, lambda: (0.1, 0.2, -0.4)))
    compass = CompassDriver(car)
    assert (compass.chip.name, COMPASS_REGISTERS.unpack(compass.read_sample())) == (
        "QMC5883L",
        (109, -436, 218),
    )


@pytest.mark.parametrize("chip_type", [Qmc5883lChip, Qmc5883pChip])
def test_compass_returns_none_when_chip_stops_measuring(car, chip_type):
    car.i2c = FakeI2cBus(chip := chip_type(car.get_time))
    compass = CompassDriver(car)
    assert compass.read_sample() == compass.read_sample() is not None
    chip._take_sample = lambda: None
    assert set(collect_samples(car, compass, 1)[1:]) == {None}


class HangingBus(FakeI2cBus):
    """While `is_released` is clear, a read blocks. It then returns the data of its start time."""

    def __init__(self, *chips):
        super().__init__(*chips)
        self.is_released = threading.Event()

    def read(self, address, register, count):
        data = super().read(address, register, count)
        if not self.is_released.wait(60):
            raise OSError(errno.ETIMEDOUT, "timeout")
        return data


def test_hung_bus_is_awaited_once_and_its_late_sample_is_discarded(car, monkeypatch):
    bus = HangingBus(car.chip)
    bus.is_released.set()
    car.i2c, car.chip.field = TimeoutI2cBus(bus, timeout=0.5), lambda: (0.1, 0.2, -0.4)
    compass = CompassDriver(car)
    bus.is_released.clear()
    assert compass.read_sample() is None
    with monkeypatch.context() as patch:
        patch.setattr("firmware.drivers.i2c_bus.wait", lambda *_: pytest.fail("waited for a hung bus"))
        assert set(collect_samples(car, compass, 1)) == {None}
    car.chip.field = lambda: (-0.2, 0, -0.4)
    car.sleep(0.1)
    bus.is_released.set()
    deadline = time.monotonic() + 30
    while not (sample := compass.read_sample()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert COMPASS_REGISTERS.unpack(sample) == (-218, -436, 0)


def test_check_completes_while_bus_is_hung_from_startup(car, run_firmware):
    car.install_car_file("gyro: true")
    car.i2c = TimeoutI2cBus(bus := HangingBus(car.chip, car.gyro))
    status, output = run_firmware("check", "--seconds", "3", "--no-wheels")
    bus.is_released.set()
    assert status == 1
    assert "compass: no chip answers 100 of 100" in output and "gyro: no answer to 100 of 100" in output
