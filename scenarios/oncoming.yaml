# A bin on wheels rolls slowly towards the car.
duration: 40
world:
  posts:
    - {at: [0.05, 2.5], radius: 0.12, velocity: [0, -0.05]}
goal: {heading: 0, distance: 3}
