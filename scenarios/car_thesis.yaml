# The default car, read from a file, passes two obstacles.
car: {model: cars/thesis.yaml}
world:
  boxes: [{at: [0.1, 1], size: [0.4, 0.3]}]
  posts: [{at: [-0.7, 1.8], radius: 0.1}]
goal: {heading: 0, distance: 2.2}
