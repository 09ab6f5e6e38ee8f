duration: 3.2
variation: none
controller: controllers.py:Oscillator
goal: {heading: 180}
faults:
  - {sensor: compass, kind: delayed}
expect:
  requirements: [{eventually: abs(heading - 180) < 8, within: 2.4, hold: 0.6}]
vary:
  car.heading: {min: 60, max: 300}
  car.model.lag: {min: 0.03, max: 0.15}
  car.model.speed: {min: 0.15, max: 0.25}
  faults.0.delay: {min: 0, max: 0.1}
