# For ten seconds a steel cabinet rotates the magnetic field by 50°. The car must still reach a goal 3 m away.
duration: 40
goal: {at: [0, 3], within: 0.3}
faults:
  - {sensor: compass, kind: interference, field: 0.26, start: 4, end: 14}
