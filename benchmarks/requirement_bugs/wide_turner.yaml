duration: 3
variation: none
controller: controllers.py:WideTurner
world:
  zones: {pet_bowl: [[0.52, 0.33], [0.545, 0.33], [0.545, 0.355], [0.52, 0.355]]}
goal: {heading: 0}
faults:
  - {sensor: left_wheel, kind: weak}
expect:
  requirements: [{always: not zone.pet_bowl}]
vary:
  car.heading: {min: -120, max: 120}
  car.at.0: {min: -0.3, max: 0.3}
  goal.heading: {min: -40, max: 40}
  faults.0.gain: {min: 0.7, max: 1}
