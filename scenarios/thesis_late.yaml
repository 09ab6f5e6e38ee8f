# The same as thesis_timely.yaml, but the readings are delayed, as they were when Linux timed them.
# This scenario expects the collision.
duration: 15
world:
  walls:
    - {from: [-1, 2], to: [1, 2], material: rough}
goal: {heading: 0, distance: 4}
controller: thesis
faults:
  - {sensor: sonars, kind: delayed, delay: 2}
expect:
  reach_goal: any
  collisions: {min: 1}
