"""The wiring tables and the bench diagram, generated from `pins` so that they match the code."""

from collections.abc import Sequence

from firmware import pins
from firmware.drivers.registry import allocate_connections
from hal import Car

_CHANNEL_COLOURS = "#0072b2", "#009e73", "#d55e00", "#b0509a", "#8a6d00"
_PIN_PITCH_PX, _HEADER_TOP_PX = 24, 96
_HEADER_X_PX = {"P9": 70, "P8": 446}  # of the odd pins; the even ones are to their right


def format_car_table(car: Car) -> str:
    rows: list[tuple[str, ...]] = [
        (f"`{channel.name}` sonar", f"Trig {channel.trigger}", f"Echo {channel.echo}")
        for channel in pins.get_channels(car)
        if channel.is_wired
    ]
    rows.append(("servos", f"left {car.left_servo.pin}", f"right {car.right_servo.pin}"))
    wires = {"compass": pins.COMPASS_PINS} if car.compass else {}
    wires |= {name: dict(connection.wires) for name, connection in allocate_connections(car).items()}
    rows += [
        (name, *map(" ".join, pins_by_terminal.items()))
        for name, pins_by_terminal in wires.items()
        if pins_by_terminal
    ]
    table = _format_markdown_table(("part", "first wire", "second wire"), rows)
    if boot_pins := [pin for wire in wires.values() for pin in wire.values() if pin in pins.BOOT_MODE_PINS]:
        table += (
            f"\n{', '.join(boot_pins)} select the boot mode. Connect them only through a tri-state buffer "
            "that is enabled while P9_10 (SYS_RESETn) is high.\n"
        )
    return table


def format_bench_table(car: Car) -> str:
    pins.require_real_bench_pins(car)
    rows = [
        (f"`{channel.name}`", *map(" → ".join, _get_jumper_pins(channel)))
        for channel in pins.get_channels(car)
        if channel.is_wired
    ]
    return _format_markdown_table(("sonar", "trigger jumper", "echo jumper"), rows)


def render_bench_svg(car: Car) -> str:
    """Return an SVG top view of the board with its jumpers."""
    pins.require_real_bench_pins(car)
    elements = [
        '<rect width="800" height="680" fill="white"/>',
        '<rect x="30" y="30" width="480" height="625" rx="36" fill="#f3f4f6" stroke="#9ca3af"/>',
        '<rect x="220" y="16" width="100" height="70" fill="#d1d5db" stroke="#9ca3af"/>',
        '<text x="270" y="55">Ethernet</text>',
    ]
    fills = dict.fromkeys(pins.FORBIDDEN_PINS, "#dc2626")
    for header, x in _HEADER_X_PX.items():
        elements.append(
            f'<rect x="{x - 14}" y="{_HEADER_TOP_PX - 14}" width="52" '
            f'height="{23 * _PIN_PITCH_PX + 4}" fill="#e5e7eb"/>'
        )
        elements.append(
            f'<text x="{x + 12}" y="{_HEADER_TOP_PX - 24}" font-size="18" font-weight="bold">{header}</text>'
        )
    channels = [
        item for item in zip(pins.get_channels(car), _CHANNEL_COLOURS, strict=True) if item[0].is_wired
    ]
    for row, (channel, colour) in enumerate(channels):
        y = 110 + 84 * row
        elements.append(_render_label(540, y, channel.name, f'fill="{colour}" font-weight="bold"'))
        for jumper_index, (start, end) in enumerate(_get_jumper_pins(channel)):
            stroke = (
                f'fill="none" stroke="{colour}" stroke-width="3"' + ' stroke-dasharray="7 4"' * jumper_index
            )
            elements.append(f'<path d="{_build_jumper_path(start, end)}" {stroke}/>')
            elements.append(f'<path d="M540 {y + 17 + 22 * jumper_index} h36" {stroke}/>')
            elements.append(
                _render_label(
                    586, y + 22 + 22 * jumper_index, f"{('trigger', 'echo')[jumper_index]} {start} → {end}"
                )
            )
            fills |= {start: colour, end: colour}
    elements += [
        _render_pin(f"{header}_{number}", fills) for header in _HEADER_X_PX for number in range(1, 47)
    ]
    elements.append(
        _render_label(540, 570, f"Never wire {', '.join(pins.FORBIDDEN_PINS)}.", 'fill="#dc2626"')
    )
    elements.append(_render_label(540, 594, "Fit the jumpers with the power off."))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 680" width="800" height="680" '
        'font-family="sans-serif" font-size="14" text-anchor="middle">\n' + "\n".join(elements) + "\n</svg>\n"
    )


def _get_jumper_pins(channel: pins.Channel) -> tuple[tuple[str, str], tuple[str, str]]:
    return (channel.trigger, channel.jumper.trigger), (channel.jumper.echo, channel.echo)


def _format_markdown_table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))


def _get_pin_position(pin: str) -> tuple[int, int]:
    header, number = pin.split("_")
    row, column = divmod(int(number) - 1, 2)
    return _HEADER_X_PX[header] + _PIN_PITCH_PX * column, _HEADER_TOP_PX + _PIN_PITCH_PX * row


def _build_jumper_path(start: str, end: str) -> str:
    """Return an SVG path whose ends leave their headers inwards, between the pins where necessary."""
    ends = []
    for pin in (start, end):
        (x, y), direction = _get_pin_position(pin), 1 if pin.startswith("P9") else -1
        edge_x = _HEADER_X_PX[pin[:2]] + 12 + 30 * direction
        route_y = y + 12 * (abs(edge_x - x) > _PIN_PITCH_PX)
        ends.append(
            (
                f"{x} {y}",
                f"{x + 12 * direction} {route_y}",
                f"{edge_x} {route_y}",
                f"{edge_x + 150 * direction} {route_y}",
            )
        )
    (start_pin, start_bend, start_edge, start_control), (end_pin, end_bend, end_edge, end_control) = ends
    return (
        f"M{start_pin} L{start_bend} L{start_edge} C{start_control} {end_control} {end_edge} "
        f"L{end_bend} L{end_pin}"
    )


def _render_pin(pin: str, fills: dict[str, str]) -> str:
    (x, y), text_colour = _get_pin_position(pin), "white" if pin in fills else "#6b7280"
    corner_radius = 2 if pin in pins.FORBIDDEN_PINS else 10
    shape = f'<rect x="{x - 10}" y="{y - 10}" width="20" height="20" rx="{corner_radius}"'
    label = "✕" if pin in pins.FORBIDDEN_PINS else pin[3:]
    text = f'<text x="{x}" y="{y + 4}" font-size="11" fill="{text_colour}">{label}</text>'
    return f'{shape} fill="{fills.get(pin, "white")}"/>{text}'


def _render_label(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="start" {style}>{text}</text>'
