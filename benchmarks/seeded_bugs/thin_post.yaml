# The bug lies in a small patch of a plane, next to cases that are invalid.
duration: 2
variation: none
controller: controllers.py:ThinPostBlind
world:
  posts: [{at: [0, 1]}]
vary:
  world.posts.0.at: {min: [-1.8, -0.8], max: [2.2, 1.4]}
  world.posts.0.radius: {min: 0.01, max: 0.03}
  car.heading: {min: -20, max: 20}
