format: 1
seed: 7
duration: 3
world:
  map: room.yaml
  temperature: 10
  physics_step: 0.015
  walls:
    - {from: [-1, 1.2], to: [1, 1.2], thickness: 0.02, material: Rough}
  boxes:
    - {at: [1.2, 0.2], size: [0.3, 0.5], heading: 045}
  posts:
    - {at: [-1.5, 0.5], radius: 0.075, velocity: [0.1, 0]}
car: {model: car.yaml, at: [0, 0.1], heading: 5}
goal: {at: [0, 3], within: 0.25}
controller: {use: thesis, params: {near: 0.3}}
faults:
  - {sensor: [front, right], kind: noise, sigma: 0.01, start: 0.5, end: 1.5}
  - {sensor: compass, kind: off, start: 2, end: 2.4}
  - {sensor: left_wheel, kind: weak, gain: 0.8, start: 1}
expect:
  reach_goal: no
  min_clearance: 0.05
  path_length: {min: 0.1, max: 2}
  states: [go_to_goal]
  during:
    - {start: 2.1, end: 2.4, path_length: 0.1}
