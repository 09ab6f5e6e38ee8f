duration: 2.5
variation: none
controller: controllers.py:DeadReckoner
goal: {heading: 0}
faults:
  - {sensor: right_wheel, kind: weak}
  - {sensor: compass, kind: interference, field: [0, 0]}
expect:
  requirements: [{always: abs(telemetry.x - x) < 0.095}]
vary:
  goal.heading: {min: -180, max: 180}
  car.heading: {min: -180, max: 180}
  faults.0.gain: {min: 0.75, max: 1}
  faults.1.field: {min: [-0.04, -0.04], max: [0.04, 0.04]}
