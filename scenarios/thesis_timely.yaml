# The thesis's finding, with thesis_late.yaml: when the PRU times the echoes, its car turns in time.
duration: 60
world:
  walls:
    - {from: [-1, 2], to: [1, 2], material: rough}
goal: {heading: 0, distance: 4}
controller: thesis
expect:
  states: [go_to_goal, pre_wall_follow, wall_follow, go_to_goal]
