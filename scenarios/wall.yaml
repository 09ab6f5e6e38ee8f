# A wall across the path. The car drives around it and continues to its goal.
seed: 1
duration: 60
world:
  walls:
    - {from: [-1, 2], to: [1, 2]}
goal: {heading: 0, distance: 4}
expect:
  reach_goal: true
  collisions: 0
  states: [go_to_goal, pre_wall_follow, wall_follow, go_to_goal]
