# The bug needs one of two choices, and the ends of three ranges. The wall on the left is a local minimum for the search.
duration: 3.5
variation: none
controller: controllers.py:OneSided
world:
  walls:
    - {from: [-0.45, -1], to: [-0.45, 2]}
    - {from: [0.45, -1], to: [0.45, 2]}
goal: {heading: 0}
faults:
  - {sensor: left_wheel, kind: weak}
  - {sensor: compass, kind: bias}
vary:
  faults.0.sensor: [left_wheel, right_wheel]
  faults.0.gain: {min: 0.55, max: 1}
  faults.1.offset: {min: -15, max: 15}
  car.at.0: {min: -0.22, max: 0.22}
