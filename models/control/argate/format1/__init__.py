"""The networks of weights format 1: the ARGate thesis's gates, for five sonars and a compass at 30 ms."""
