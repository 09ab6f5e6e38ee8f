# The bug lies along a thin, curved sheet in five keys.
duration: 3
variation: none
controller: controllers.py:Jaywalker
world:
  posts: [{at: [1, 1], radius: 0.03}]
vary:
  world.posts.0.at: {min: [0.8, -1.5], max: [3, 2.5]}
  world.posts.0.velocity: {min: [-0.5, -0.3], max: [0.1, 0.3]}
  car.heading: {min: -10, max: 10}
