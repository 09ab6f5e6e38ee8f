# Not one of the five: nearly every case leaves the same clearance, so the margin barely guides the search.
duration: 3.5
variation: none
controller: controllers.py:Coaster
world:
  walls: [{from: [-1, 0.7], to: [1, 0.7]}]
faults:
  - {sensor: front, kind: "off"}
vary:
  faults.0.sensor: [left, left45, front, right45, right]
  faults.0.start: {min: 1.7, max: 2.8}
  faults.0.end: {min: 2.2, max: 3.05}
