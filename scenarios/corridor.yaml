# A corridor 0.7 m wide that runs 10° off the goal heading.
duration: 60
world:
  walls:
    - {from: [-0.35, -0.5], to: [0.44, 4]}
    - {from: [0.35, -0.5], to: [1.14, 4]}
goal: {heading: 0, distance: 4}
expect:
  min_clearance: 0.04
  time_to_goal: 40
