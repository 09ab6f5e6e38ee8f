# With one wheel stalled the car can only circle, so it stops and reports the reason.
duration: 12
goal: {heading: 0, distance: 1.5}
faults:
  - {sensor: right_wheel, kind: weak, gain: 0, start: 3}
expect:
  reach_goal: false
  reactions: {within: 3, state: wheel_failed}
