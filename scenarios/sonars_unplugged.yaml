# The sonars lose power, and later all their echo pins are stuck. The car must stop, and resume when they recover.
duration: 40
goal: {heading: 0, distance: 2}
faults:
  - {sensor: sonars, kind: off, start: 3, end: 6}
  - {sensor: sonars, kind: stuck_high, start: 9, end: 11}
expect:
  reactions:
    - {fault: 0, within: 0.6, state: no_sonar}
    - {fault: 1, within: 0.8, state: no_sonar}
  during:
    - {start: 4, end: 6, always: no_sonar, path_length: 0.01}
