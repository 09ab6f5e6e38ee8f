# A chair leg 2 cm thick, just off the car's axis, where a single ray would miss it.
duration: 30
world:
  posts:
    - {at: [0.06, 1.2], radius: 0.01}
goal: {heading: 0, distance: 2.5}
expect:
  min_clearance: 0.04
