# The bug lies in a corner of three keys. A fourth hardly matters.
duration: 3.5
variation: none
controller: controllers.py:LateBraker
world:
  walls: [{from: [-1, 0.6], to: [1, 0.6]}]
faults:
  - {sensor: front, kind: delayed}
  - {sensor: front, kind: bias}
vary:
  faults.0.delay: {min: 0, max: 0.6}
  faults.1.offset: {min: -0.1, max: 0.08}
  world.temperature: {min: -10, max: 40}
  car.heading: {min: -10, max: 10}
