# A cloth screen on two legs. It absorbs sound, so it is detected only at very short range.
duration: 80
world:
  walls:
    - {from: [-0.8, 1.2], to: [0.8, 1.2], material: soft}
  posts:
    - {at: [-0.8, 1.2], radius: 0.02}
    - {at: [0.8, 1.2], radius: 0.02}
goal: {heading: 0, distance: 2.5}
