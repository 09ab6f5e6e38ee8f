# One ping in three receives the echo of the previous ping.
seed: 2
duration: 90
world:
  clutter: 12
goal: {heading: 0, distance: 6}
faults:
  - {sensor: sonars, kind: crosstalk, probability: 0.3}
