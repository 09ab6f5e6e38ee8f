# Without a compass, the car must start facing its goal. Its encoders keep the heading despite a weak wheel.
car: {model: cars/three_sonars.yaml}
world:
  boxes: [{at: [0.1, 1], size: [0.4, 0.3]}]
goal: {at: [0, 2.4]}
faults:
  - {sensor: left_wheel, kind: weak, gain: 0.8, start: 2}
