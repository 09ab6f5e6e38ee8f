# The bug lies in a corner of three of the 22 values that the default variation draws.
duration: 2.4
controller: controllers.py:TimedStopper
world:
  walls: [{from: [-1, 0.54], to: [1, 0.54]}]
