# A smooth wall at 45°. It reflects the front sonar's ping away, so only an adjacent sonar detects it.
duration: 80
world:
  walls:
    - {from: [-1, 1], to: [1, 3]}
goal: {heading: 0, distance: 4}
expect:
  min_clearance: 0.04
