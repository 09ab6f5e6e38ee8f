"""The names in TI's manual of registers and modules, for error messages."""

from hil.pru import bus, gpio
from hil.pru.devices.configuration import CFG_REGISTERS, CLOCK_REGISTER_NAMES, PAD_OFFSETS
from hil.pru.devices.epwm import EPWM_REGISTERS
from hil.pru.devices.gpio_bank import GPIO_REGISTERS


def _list_registers(first_offset: int, names: str) -> dict[int, str]:
    return {first_offset + 4 * index: name for index, name in enumerate(names.split())}


def _list_arrays(**arrays: tuple[int, int]) -> dict[int, str]:
    """Name the elements of register arrays. Each value of `arrays` is (first offset, element count)."""
    return {
        first_offset + 4 * index: f"{name}{index}"
        for name, (first_offset, count) in arrays.items()
        for index in range(count)
    }


_CTRL_NAMES = _list_registers(0, "CONTROL STATUS WAKEUP_EN CYCLE STALL") | _list_arrays(
    CTBIR=(0x20, 2), CTPPR=(0x28, 2)
)
_INTC_NAMES = {
    0x00: "REVID",
    0x04: "CR",
    0x10: "GER",
    0x34: "HIEISR",
    0x38: "HIDISR",
    0x80: "GPIR",
    0x1500: "HIER",
    **_list_registers(0x1C, "GNLR SISR SICR EISR EICR"),
    **_list_arrays(SRSR=(0x200, 2), SECR=(0x280, 2), ESR=(0x300, 2), ECR=(0x380, 2), CMR=(0x400, 16)),
    **_list_arrays(HMR=(0x800, 3), HIPIR=(0x900, 10), SIPR=(0xD00, 2), SITR=(0xD80, 2), HINLR=(0x1100, 10)),
}
_IEP_NAMES = {
    **_list_registers(0, "GLOBAL_CFG GLOBAL_STATUS COMPEN COUNT"),
    **_list_registers(0x40, "CMP_CFG CMP_STATUS"),
    **_list_arrays(CMP=(0x48, 8)),
    **_list_registers(0x300, "DIGIO_CTRL DIGIO_STATUS DIGIO_DATA_IN DIGIO_DATA_IN_RAW DIGIO_DATA_OUT"),
    **_list_registers(0x314, "DIGIO_DATA_OUT_EN DIGIO_EXP"),
}
_UART_NAMES = _list_registers(
    0, "RBR/THR IER IIR/FCR LCR MCR LSR MSR SCR DLL DLH REVID1 REVID2 PWREMU_MGMT MDR"
)
_ECAP_NAMES = {
    **_list_registers(0, "TSCTR CTRPHS CAP1 CAP2 CAP3 CAP4"),
    **_list_registers(0x28, "ECCTL1/ECCTL2 ECEINT/ECFLG ECCLR/ECFRC"),
    0x5C: "REVID",
}
_GPIO_NAMES = {
    **{offset: register[0] for offset, register in GPIO_REGISTERS.items()},
    **_list_registers(gpio.OE, "OE DATAIN DATAOUT"),
    **_list_registers(gpio.CLEARDATAOUT, "CLEARDATAOUT SETDATAOUT"),
}
_MAILBOX_NAMES = {0x00: "REVISION", 0x10: "SYSCONFIG"} | _list_arrays(
    MESSAGE_=(0x40, 8), FIFOSTATUS_=(0x80, 8), MSGSTATUS_=(0xC0, 8)
)
_UNEMULATED_MODULES = {
    "MII_RT": 0x32000,
    "MCASP0": 0x4803_8000,
    "ADC_TSC": 0x44E0_D000,
    "WDT1": 0x44E3_5000,
    "I2C0": 0x44E0_B000,
    "I2C1": 0x4802_A000,
    "I2C2": 0x4819_C000,
    "SPINLOCK": 0x480C_A000,
    "MCSPI0": 0x4803_0000,
    "MCSPI1": 0x481A_0000,
    "DCAN0": 0x481C_C000,
    "DCAN1": 0x481D_0000,
    "UART0": 0x44E0_9000,
    "UART1": 0x4802_2000,
    "UART2": 0x4802_4000,
    "EDMA3CC": 0x4900_0000,
    **{f"UART{3 + index}": 0x481A_6000 + 0x2000 * index for index in range(3)},
    **{f"DMTIMER{2 + index}": 0x4804_0000 + 0x2000 * index for index in range(6)},
    **{f"PWMSS{index}": 0x4830_0000 + 0x2000 * index for index in (0, 2)},
}
# (name, base address, size in bytes, register names by offset)
_MODULES: list[tuple[str, int, int, dict[int, str]]] = [
    ("INTC", bus.INTC, 0x2000, _INTC_NAMES),
    *((f"PRU{core}_CTRL", base, 0x400, _CTRL_NAMES) for core, base in enumerate((bus.CTRL0, bus.CTRL1))),
    *((f"PRU{core}_DEBUG", base + 0x400, 0x100, {}) for core, base in enumerate((bus.CTRL0, bus.CTRL1))),
    *((f"PRU{core}_IRAM", 0x34000 + 0x4000 * core, 0x2000, {}) for core in range(2)),
    ("CFG", bus.CFG, 0x2000, {offset: register[0] for offset, register in CFG_REGISTERS.items()}),
    ("UART", bus.UART, 0x2000, _UART_NAMES),
    ("IEP", bus.IEP, 0x2000, _IEP_NAMES),
    ("ECAP", bus.ECAP, 0x2000, _ECAP_NAMES),
    *((f"GPIO{bank}", base, gpio.BANK_BYTES, _GPIO_NAMES) for bank, base in enumerate(gpio.BANK_ADDRESSES)),
    ("MAILBOX", bus.MAILBOX, 0x1000, _MAILBOX_NAMES),
    ("PWMSS1", bus.PWMSS1, 0x1000, {offset: register[0] for offset, register in EPWM_REGISTERS.items()}),
    ("PRCM", bus.CLOCK_MODULE, 0x2000, CLOCK_REGISTER_NAMES),
    ("CONTROL_MODULE", bus.CONTROL_MODULE, 0x2000, {offset: f"conf_{offset:x}" for offset in PAD_OFFSETS}),
    *((name, base, 0x1000, {}) for name, base in _UNEMULATED_MODULES.items()),
]


def find_register_name(address: int) -> str | None:
    """Return a name such as "GPIO1.OE" or "I2C1+0x9c" for `address`, or None if it is in no known module."""
    for module, base_address, size, names in _MODULES:
        if 0 <= (offset := address - base_address) < size:
            name = names.get(offset & ~1) or names.get(offset & ~3)
            return f"{module}.{name}" if name else f"{module}+{offset:#x}"
    return None
