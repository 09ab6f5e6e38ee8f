import re
import subprocess
import sys

import pytest

from firmware import overlay, pins
from hal import Car

PERIPHERALS = "/ocp/interconnect@48000000"
PRUSS = "/ocp/interconnect@4a000000/segment@0/target-module@300000"
PWM = f"{PERIPHERALS}/segment@300000/target-module@2000/epwmss@0"
PWM_SUBSYSTEMS = [PWM.replace("@2000/", f"@{offset}/") for offset in ("0", "2000", "4000")]
# Debian strips the labels from its tree; BeagleBoard's images keep them. These are the kernel's labels.
LABELS = {
    "ocp": "/ocp",
    "am33xx_pinmux": "/ocp/interconnect@44c00000/segment@200000/target-module@10000/scm@0/pinmux@800",
    "pruss_tm": PRUSS,
    "pruss": f"{PRUSS}/pruss@0",
    "pruss_intc": f"{PRUSS}/pruss@0/interrupt-controller@20000",
    "epwmss1": PWM,
    "ehrpwm1": f"{PWM}/pwm@200",
    **{f"epwmss{unit}": path for unit, path in enumerate(PWM_SUBSYSTEMS) if unit != 1},
    **{f"eqep{unit}": f"{path}/counter@180" for unit, path in enumerate(PWM_SUBSYSTEMS)},
    "uart4": f"{PERIPHERALS}/segment@100000/target-module@a8000/serial@0",
}
CAR_PADS = {0x190: 5, 0x194: 5, 0x198: 5, 0x30: 6, 0x34: 6} | dict.fromkeys(
    [0x19C, 0x1A4, 0x38, 0x3C, 0x184], 0x26
)
BENCH_PADS = dict.fromkeys([0xB8, 0xBC, 0xA0, 0xA4, 0x180], 0x26) | dict.fromkeys(
    [0xE0, 0xE4, 0xE8, 0xEC, 0xB4], 5
)


def run_tool(*command, stdin=None):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture
def apply_overlay(debian_armhf, tmp_path):
    """Return a function that applies the overlay to the board's tree and returns a property reader."""

    def build_merged_tree(pinctrl_cells, *options):
        base_path, overlay_path, merged_path = (
            tmp_path / name for name in ("base.dtb", "made.dtbo", "merged.dtb")
        )
        labels = "".join(f"{label}: &{{{path}}} {{}};\n" for label, path in LABELS.items())
        source = run_tool("dtc", "-q", "-O", "dts", debian_armhf / "boneblack.dtb")
        run_tool("dtc", "-q", "-@", "-o", base_path, "-", stdin=source + labels)
        run_tool(
            sys.executable,
            "-m",
            "firmware",
            "overlay",
            overlay_path,
            "--pinctrl-cells",
            str(pinctrl_cells),
            *options,
        )
        run_tool("fdtoverlay", "-i", base_path, "-o", merged_path, overlay_path)
        return lambda node, name, value_type="u": run_tool(
            "fdtget", "-t", value_type, merged_path, node, name
        ).split()

    return build_merged_tree


@pytest.mark.parametrize("pinctrl_cells", [1, 2])
@pytest.mark.parametrize("is_bench", [False, True])
def test_overlay_assigns_pads_to_devices(apply_overlay, pinctrl_cells, is_bench):
    read_property = apply_overlay(pinctrl_cells, *["--bench"] * is_bench)
    expected_pads = {"pruss": CAR_PADS | (BENCH_PADS if is_bench else {}), "ehrpwm1": {0x48: 6, 0x4C: 6}}
    expected_pads |= {"uart4": {0x70: 0x36, 0x74: 6}} if is_bench else {}
    for (device, pads), name in zip(expected_pads.items(), ("pru", "pwm", "uart"), strict=False):
        group = f"{LABELS['am33xx_pinmux']}/sonarbench-{name}-pins"
        assert read_property(LABELS[device], "status", "s") == ["okay"]
        assert read_property(LABELS[device], "pinctrl-0") == read_property(group, "phandle")
        words = [int(word) for word in read_property(group, "pinctrl-single,pins")]
        entries = [
            words[start : start + 1 + pinctrl_cells] for start in range(0, len(words), 1 + pinctrl_cells)
        ]
        assert {offset: sum(values) for offset, *values in entries} == pads
    assert (
        read_property("/chosen/overlays", overlay.OVERLAY_NAME, "s")
        == overlay.compute_stamp(Car(), is_bench).split()
    )
    assert read_property("/ocp/P9_31_pinmux", "status", "s") == ["disabled"]


def test_overlay_assigns_interrupt_per_sonar(apply_overlay):
    read_property = apply_overlay(2)
    assert read_property(LABELS["pruss_intc"], "#interrupt-cells") == ["3"]
    assert read_property("/sonarbench-right", "interrupts") == ["24", "4", "4"]
    assert read_property("/sonarbench-left", "interrupt-parent") == read_property(
        LABELS["pruss_intc"], "phandle"
    )


def test_overlay_assigns_pads_of_sixth_sonar_encoders_and_bumper(apply_overlay, tmp_path):
    (tmp_path / "car.yaml").write_text(
        "{sonars: {rear: {bearing: 180}}, encoders: true, bumper: {pin: P8_7}}"
    )
    read_property = apply_overlay(1, "--car", tmp_path / "car.yaml")
    for device, name, expected_pads in [
        ("pruss", "pru", CAR_PADS | {0x1AC: 5, 0x1A0: 0x26, 0x164: 0x27, 0x90: 0x37}),
        ("eqep1", "left-encoder", {0xD0: 0x32, 0xD4: 0x32}),
        ("eqep2", "right-encoder", {0xB0: 0x33, 0xB4: 0x33}),
    ]:
        group = f"{LABELS['am33xx_pinmux']}/sonarbench-{name}-pins"
        assert read_property(LABELS[device], "pinctrl-0") == read_property(group, "phandle")
        words = list(map(int, read_property(group, "pinctrl-single,pins")))
        assert dict(zip(words[::2], words[1::2], strict=True)) == expected_pads
    for label in ("eqep1", "eqep2", "epwmss2"):
        assert read_property(LABELS[label], "status", "s") == ["okay"]
    assert read_property(LABELS["eqep2"], "compatible", "s") == ["ti,am3352-eqep"]
    assert read_property("/sonarbench-sixth", "interrupts") == ["25", "4", "4"]
    assert read_property("/ocp/cape-universal", "status", "s") == ["disabled"]
    for pin in ("P8_07", "P9_42", "P9_92"):
        assert read_property(f"/ocp/{pin}_pinmux", "status", "s") == ["disabled"]


def test_pad_offsets_match_kernel_device_tree(debian_armhf):
    """The device tree names each GPIO line by its header pin, and maps the lines to pads."""
    source, pads, lines = run_tool("dtc", "-q", "-O", "dts", debian_armhf / "boneblack.dtb"), {}, {}
    for bank_index, bank in enumerate(re.findall(r"gpio@0 \{(.*?)\}", source, re.DOTALL)):
        names = re.search(r'gpio-line-names = "(.*)"', bank)[1].split("\\0")
        lines |= {name.split()[0]: 32 * bank_index + line for line, name in enumerate(names)}
        ranges = [int(word, 16) for word in re.search(r"gpio-ranges = <(.*)>", bank)[1].split()]
        for line, pad, count in zip(ranges[1::4], ranges[2::4], ranges[3::4], strict=True):
            pads |= {names[line + index].split()[0]: 4 * (pad + index) for index in range(count)}
    tables = pins.PRU0_INPUTS, pins.PRU0_OUTPUTS, pins.PRU1_INPUTS, pins.PRU1_OUTPUTS, pins.PWM_OUTPUTS
    assert {pin: pad.bit for pin, pad in pins.GPIO_INPUTS.items()}.items() <= lines.items()
    assert pins.SECOND_PADS["P9_42"].offset == pads["P9_42A"]
    pads["P9_42"] = pads["P9_42B"]
    for table in (
        *tables,
        pins.UART4,
        pins.PRU1_EMMC_PADS,
        pins.GPIO_INPUTS,
        *(pair for _, pair in pins.EQEP_INPUTS),
    ):
        assert {pin: pad.offset for pin, pad in table.items()} == {pin: pads[pin] for pin in table}
