duration: 3
variation: none
controller: controllers.py:SmoothedBraker
world:
  walls: [{from: [-1, 0.6], to: [1, 0.6]}]
faults:
  - {sensor: sonars, kind: bias}
  - {sensor: sonars, kind: delayed}
expect:
  requirements: [{when: clearance < 0.125, then: speed <= 0.1}, {always: not contact}]
vary:
  car.heading: {min: -12, max: 12}
  car.model.speed: {min: 0.2, max: 0.28}
  world.temperature: {min: -10, max: 40}
  faults.0.offset: {min: -0.06, max: 0.06}
  faults.1.delay: {min: 0, max: 0.3}
