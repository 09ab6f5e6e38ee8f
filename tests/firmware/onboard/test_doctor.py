from firmware import overlay


def test_doctor_confirms_pads_of_car_overlay(car, run_firmware):
    car.install_car_file("encoders: true")
    status, output = run_firmware("doctor")
    assert status == 0
    assert "The overlay is live" in output
    path = car.root / overlay.PAD_VALUES_PATH
    path.write_text(path.read_text().replace("44e108b0 00000033", "44e108b0 00000008"))
    status, output = run_firmware("doctor")
    assert status == 3
    assert "P8_41 is 0x08, not 0x33" in output
