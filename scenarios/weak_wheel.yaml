# One wheel drops to 60%. The car estimates that from the compass, and slows the other to match.
duration: 80
world:
  posts:
    - {at: [0, 1.5], radius: 0.1}
goal: {at: [0, 3], within: 0.3}
faults:
  - {sensor: left_wheel, kind: weak, gain: 0.6, start: 3}
