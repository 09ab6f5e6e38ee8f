# The car must drive away from its goal to leave a U-shaped obstacle.
world:
  walls:
    - {from: [-1, 1], to: [-1, 2.5]}
    - {from: [-1, 2.5], to: [1, 2.5]}
    - {from: [1, 2.5], to: [1, 1]}
goal: {heading: 0, distance: 4}
