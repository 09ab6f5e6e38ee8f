format: 1
radius: 0.12
speed: 0.25
sonars:
  left: absent
  front:
    at: [0, 0.11]
left_servo: {neutral_us: 1490, reversed: true}
compass:
  offset: [43.63, -109.0]
  matrix:
  - [0.90563, -0.04995]
  - [-0.04995, 1.10696]
