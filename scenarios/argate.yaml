# Two adjacent sonars give plausible but false ranges. --plot shows argate's trust in each drop and recover.
seed: 3
duration: 150
world: {clutter: 12}
goal: {heading: 0, distance: 6}
controller: argate
faults:
  - {sensor: front, kind: bias, offset: 0.3, start: 5, end: 30}
  - {sensor: right45, kind: delayed, delay: 1.2, start: 15, end: 40}
