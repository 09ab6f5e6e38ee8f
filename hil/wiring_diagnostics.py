"""Diagnoses one sonar's trigger and echo wires. A fault may be in a jumper or in the firmware."""

from hil.bench import Bench


def diagnose_trigger(bench: Bench, sonar: str) -> str | None:
    """Ping `sonar` once, and return a description of the trigger fault, or None."""
    before = bench.triggers()
    bench.ping(sonar)
    after = bench.triggers()
    trigger_counts = {name: after[name].total - before[name].total for name in after}
    trigger, pin = after[sonar], bench.get_channel(sonar).jumper.trigger
    other_sonars = " and ".join(
        f"{name} ({bench.get_channel(name).jumper.trigger})"
        for name in after
        if trigger_counts[name] and name != sonar
    )
    if other_sonars and trigger_counts[sonar]:
        return f"pinging {sonar} also triggers {other_sonars}"
    if other_sonars:
        return f"the channels are swapped: pinging {sonar} triggers {other_sonars}, and not {pin}"
    if trigger.is_high:
        return f"the trigger of {sonar} on {pin} stays high"
    if not trigger_counts[sonar]:
        return f"no trigger reaches {pin} when {sonar} is pinged"
    if trigger_counts[sonar] > 1:
        return f"one ping of {sonar} sends {trigger_counts[sonar]} triggers to {pin}"
    if trigger.short > before[sonar].short:
        return f"the trigger of {sonar} is too short: {trigger.width_ns / 1000:.1f} µs, and a sensor needs 10"
    return None


def diagnose_echo(bench: Bench, sonar: str) -> str | None:
    """Raise each of PRU1's echo pins in turn. Return None if `sonar` detects only its own, or the fault."""
    names = [channel.name for channel in bench.channels if channel.name]
    for name in names:
        bench.play(name, 0)
    pin = bench.get_channel(sonar).echo
    # An earlier pulse is still high if the firmware ended its ping too soon, so wait for one slot.
    start_time, _ = bench.ping_at(sonar, 0)
    if bench.ping_at(sonar, start_time + bench.car.tick)[1].status != "no_response":
        return f"the echo of {sonar} on {pin} reads high with nothing played"
    detected_sonars = []
    for name in names:
        bench.play(name, 0, busy=True)
        detected_sonars += [name] * (bench.ping(sonar).status != "no_response")
        bench.play(name, 0)
    other_sonars = " and ".join(
        f"{name} ({bench.get_channel(name).jumper.echo})" for name in detected_sonars if name != sonar
    )
    if other_sonars and sonar in detected_sonars:
        return f"{sonar} also detects the echo of {other_sonars}"
    if other_sonars:
        return f"the channels are swapped: {sonar} detects the echo of {other_sonars}"
    return None if detected_sonars else f"the echo of {sonar} isn't seen on {pin}"
