seed: 3
duration: 6
world: {posts: [{at: [0, 0.6], radius: 0.1}]}
controller: thesis
faults:
  - {sensor: sonars, kind: blind}
vary:
  world.posts.0.at: {min: [-0.5, 0.5], max: [0.5, 0.8]}
  faults.0.kind: [blind, noise]
