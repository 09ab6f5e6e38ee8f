# The compass overflows, and then stops responding. The car falls back on odometry.
duration: 60
world:
  walls:
    - {from: [-0.6, 1.5], to: [0.6, 1.5]}
goal: {heading: 0, distance: 3}
faults:
  - {sensor: compass, kind: saturated, start: 3, end: 8}
  - {sensor: compass, kind: off, start: 8}
