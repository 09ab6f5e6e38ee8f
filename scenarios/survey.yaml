# A parameter space for `sweep` and `falsify`. `run` ignores `vary`, and runs the base scenario.
duration: 90
world:
  clutter: 6
goal: {heading: 0, distance: 6}
faults:
  - {sensor: left45, kind: noise}
vary:
  car.heading: {min: -30, max: 30}
  world.clutter: {min: 2, max: 12}
  faults.0.sensor: [left, left45, front, right45, right]
  faults.0.kind: [noise, "off", stuck, blind, uniform]
  faults.0.start: {min: 0, max: 10}
