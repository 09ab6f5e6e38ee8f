duration: 2.6
variation: none
controller: controllers.py:RampedStopper
world:
  posts: [{at: [0, 1], radius: 0.05}]
faults:
  - {sensor: front, kind: "off"}
expect:
  requirements: [{when: front.fault, then: stopped, within: 0.9, hold: 0.2}]
vary:
  world.posts.0.at: {min: [-0.5, 0.6], max: [0.5, 1.8]}
  car.model.lag: {min: 0.03, max: 0.12}
  faults.0.start: {min: 0.3, max: 1}
