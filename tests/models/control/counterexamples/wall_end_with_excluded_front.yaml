# Found by `falsify` under `harsh`. With the front sonar excluded, the edge of left45's beam cleared the direction of a wall's end.
format: 2
seed: 3
duration: 90
world:
  walls:
    - {from: [0.504, 2.788], to: [1.136, 2.72]}
    - {from: [-0.464, 1.054], to: [0.024, 1.355]}
    - {from: [-0.028, 0.757], to: [0.638, 0.555]}
  boxes:
    - {at: [0.68, 1.398], size: [0.454, 0.21], heading: 104.1}
    - {at: [-0.021, 2.191], size: [0.381, 0.26], heading: 168.8}
    - {at: [-0.991, 0.622], size: [0.396, 0.387], heading: 52.9}
car: {heading: -4.67}
goal: {heading: 0, distance: 3}
variation:
  preset: none
  fixed:
    wheel_gain: {left: 0.12224, right: -0.02632}
    battery: 1.0146
    battery_drain: 0.01
    wheel_radius: {left: 0.00646, right: -0.0144}
    track: 0.04539
    lag: {left: 1.92541, right: 2.30893}
    dead_band: {left: 2.48918, right: 2.3012}
    slip: 0.05
    sonar_bearing: {left: -4.96473, left45: 1.215, front: -3.93672, right45: 4.86782, right: 0.81654}
    echo_limit: {left: -6.15932, left45: -7.53879, front: -7.05269, right45: -7.99324, right: -6.35442}
    missed_echo: 0.08
    false_echo: 0.02
    compass_iron: 4.14169
    motor_field: -6.59278
    vibration: 4.0
faults:
  - {sensor: front, kind: drift, start: 1.161, rate: 0.03}
