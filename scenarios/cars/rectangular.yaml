# A rectangular car: the five default sonars and one at the rear, a compass, encoders, a gyro and a bumper.
size: [0.15, 0.22]
mass: 1.2
sonars:
  left45: {at: [-0.065, 0.1]}
  right45: {at: [0.065, 0.1]}
  rear: {at: [0, -0.11], bearing: 180}
ping_order: [left, left45, front, right45, right, rear]
encoders: {counts_per_revolution: 360}
gyro: true
bumper: true
