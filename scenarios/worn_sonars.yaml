# Several small faults, all active simultaneously.
seed: 5
world:
  clutter: 12
goal: {heading: 0, distance: 6}
faults:
  - {sensor: front, kind: noise, sigma: 0.02}
  - {sensor: left45, kind: bias, offset: 0.04}
  - {sensor: right45, kind: drift, rate: -0.001}
  - {sensor: left, kind: delayed, delay: 0.15}
  - {sensor: [left, right], kind: intermittent, probability: 0.3}
