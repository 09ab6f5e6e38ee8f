"""The direction and data registers of the four GPIO banks. `devices.gpio_bank` has the other registers."""

from hil.pru import pins
from hil.pru.state import GPIO_BANK_COUNT, GPIO_PORT, INPUT_ENTRY, OUTPUT_ENTRY, Record, jitable

BANK_ADDRESSES = (0x44E0_7000, 0x4804_C000, 0x481A_C000, 0x481A_E000)
BANK_BYTES = 0x1000
OE, DATAIN, DATAOUT, CLEARDATAOUT, SETDATAOUT = 0x134, 0x138, 0x13C, 0x190, 0x194


@jitable
def find_bank(address: int) -> int:
    """Return the number of the bank that contains `address`, or -1."""
    for bank in range(GPIO_BANK_COUNT):
        if address & -BANK_BYTES == BANK_ADDRESSES[bank]:
            return bank
    return -1


@jitable
def read_register(machine: Record, bank: int, offset: int) -> int:
    """Return the register at `offset`, or -1 if it isn't a direction or data register."""
    if offset == DATAIN:
        inputs = machine.port_levels[INPUT_ENTRY + GPIO_PORT + bank] & machine.gpio_input_masks[bank]
        return inputs | machine.port_levels[OUTPUT_ENTRY + GPIO_PORT + bank]
    if offset == OE:
        return machine.gpio_input_masks[bank]
    return machine.gpio_data[bank] if offset in (DATAOUT, CLEARDATAOUT, SETDATAOUT) else -1


@jitable
def write_register(machine: Record, bank: int, offset: int, value: int, merged_value: int, time: int) -> bool:
    """Write the register at `offset`. Return False if it isn't a writable direction or data register."""
    if offset == SETDATAOUT:
        machine.gpio_data[bank] |= value
    elif offset == CLEARDATAOUT:
        machine.gpio_data[bank] &= ~value
    elif offset == DATAOUT:
        machine.gpio_data[bank] = merged_value
    elif offset == OE:
        machine.gpio_input_masks[bank] = merged_value
    else:
        return False
    levels = machine.gpio_data[bank] & ~machine.gpio_input_masks[bank]
    pins.drive_outputs(machine, GPIO_PORT + bank, levels, time)
    return True
