# A passage that ends in a corner, with the only exit to the right.
duration: 80
world:
  walls:
    - {from: [-0.5, -0.5], to: [0.5, -0.5]}
    - {from: [-0.5, -0.5], to: [-0.5, 2]}
    - {from: [-0.5, 2], to: [1.5, 2]}
    - {from: [0.5, -0.5], to: [0.5, 1]}
goal: {heading: 0, distance: 3}
expect:
  states: [go_to_goal, pre_wall_follow, wall_follow, go_to_goal]
