# The thesis's three sonar faults and a frozen reading, in sequence.
seed: 4
world:
  clutter: 12
goal: {heading: 0, distance: 6}
faults:
  - {sensor: front, kind: stuck, start: 3, end: 9}
  - {sensor: left45, kind: zero, start: 10, end: 16}
  - {sensor: front, kind: uniform, start: 17, end: 23}
  - {sensor: right45, kind: gaussian, start: 24, end: 30}
