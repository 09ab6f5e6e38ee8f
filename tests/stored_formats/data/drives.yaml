duration: 6
world: {clutter: 6}
goal: {distance: 4}
faults:
  - {sensor: front, kind: uniform, start: 2}
vary:
  faults.0.sensor: [front, left45, right]
