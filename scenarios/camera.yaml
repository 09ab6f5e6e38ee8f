# A drive through clutter with the camera on. `sim record` makes a data set of it, with a new world each run.
duration: 20
world:
  clutter: 12
car:
  camera: {rate: 0.2}
goal: {heading: 0}
controller: thesis
expect:
  collisions: any
vary:
  seed: {min: 0, max: 9999}
