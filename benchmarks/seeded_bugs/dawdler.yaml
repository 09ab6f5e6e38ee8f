# The bug is in time, and the clearance, which also varies, never reaches zero.
duration: 5
variation: none
controller: controllers.py:Dawdler
world:
  walls: [{from: [0.6, 0], to: [0.6, 1]}]
goal: {heading: 0, distance: 0.5}
expect: {time_to_goal: 3.8}
vary:
  car.at.0: {min: -0.3, max: 0.43}
  world.walls.0.from.1: {min: -0.1, max: 0.4}
  world.walls.0.to.1: {min: 0.45, max: 1}
  world.temperature: {min: 0, max: 40}
