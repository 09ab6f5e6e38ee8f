# The thesis's car with a user-defined sensor: a time-of-flight range finder on its nose.
sensors:
  tof: {use: tof.py:TimeOfFlight, params: {bearing: 0, at: [0, 0.1]}}
