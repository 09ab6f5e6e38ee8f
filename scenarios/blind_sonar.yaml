# A blind sonar reads as open space. The car scans left and right, so that an adjacent sonar detects the wall.
duration: 80
world:
  walls:
    - {from: [-0.7, 1.5], to: [0.7, 1.5]}
goal: {heading: 0, distance: 3}
faults:
  - {sensor: front, kind: blind}
