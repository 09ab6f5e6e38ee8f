# The training data for argate: `sim record` samples its cases from `vary`. See docs/argate.md.
duration: 40
world: {clutter: {count: 12}}
goal: {heading: 0}
expect: {collisions: any}  # most sonars can be faulty at once, and a drive that collides is still valid data
faults:
  - {sensor: front, kind: bias, offset: 0.2}
  - {sensor: left45, kind: drift, rate: 0.01, start: 10}
  - {sensor: right45, kind: delayed, delay: 1, start: 20}
  - {sensor: left, kind: ghost, value: 0.3, start: 30}
  - {sensor: right, kind: blind, start: 35}
  - {sensor: front, kind: uniform, start: 3, end: 15}
  - {sensor: left_wheel, kind: weak, gain: 0.8, start: 25}
vary:
  world.clutter.count: [3, 6, 12, 12, 12, 12, 18]
  world.clutter.material: [hard, hard, hard, hard, rough]
  world.posts: [[], [], [], [], [], [], [{at: [-1.5, 2], path: [[1.5, 2.5], [0, 4]], speed: 0.6, yields: true}]]
  car.heading: {min: -30, max: 30}
  car.model:
    - {}
    - {}
    - {}
    - {}
    - {}
    - {speed: 0.15, tick: 0.05}
    - {radius: 0.15, speed: 0.3}
    - {sonars: {left45: {bearing: -30}, right45: {bearing: 30}}, ping_order: [front, left45, right, front, right45, left]}
    - {compass: absent, encoders: {counts_per_revolution: 360}, gyro: true}
  variation: [typical, typical, typical, typical, typical, harsh]
  sensors.sonar.no_echo_pulse: [0.038, 0.038, 0.038, 0.038, 0.038, 0.038, 0.038, 0.038, 0.2, 0.5]
  # A fault that starts at 99 s is never active, so a case has any subset of these faults.
  faults.0.sensor: &sonars [left, left45, left45, front, front, right45, right45, right]
  faults.0.start: &often [0, 0, 0, 3, 7, 12, 18, 25, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99]
  faults.0.offset: &offsets [-0.45, -0.3, -0.2, -0.12, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5]
  faults.1.sensor: *sonars
  faults.1.start: *often
  faults.1.rate: [-0.03, -0.015, -0.007, 0.005, 0.008, 0.012, 0.02, 0.03]
  faults.2.sensor: *sonars
  faults.2.start: *often
  faults.2.delay: {min: 0.5, max: 2.2}
  faults.3.sensor: *sonars
  faults.3.start: &seldom [0, 0, 6, 15, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99]
  faults.3.kind: [ghost, stuck]
  faults.3.value: {min: 0.15, max: 2}
  faults.3.probability: [0.5, 1, 1, 1]
  faults.4.sensor: *sonars
  faults.4.start: *seldom
  faults.4.kind: [blind, blind, blind, "off", zero]
  # This fault ends, so that the network learns to restore its trust.
  faults.5.sensor: *sonars
  faults.5.kind: [bias, bias, delayed, blind, stuck, uniform, "off", "off", "off"]
  faults.5.offset: *offsets
  faults.5.start: {min: 0, max: 12}
  faults.5.end: {min: 13, max: 26}
  faults.6.sensor: [left_wheel, right_wheel]
  faults.6.gain: {min: 0.6, max: 0.95}
  faults.6.start: {min: 0, max: 150}
