# The thesis's car, which is the default: round, with five sonars and a compass. Copy it to describe yours.
radius: 0.1
mass: 1
track: 0.16
wheel_radius: 0.03
speed: 0.2
tick: 0.03
sonars:
  left: {bearing: -90}
  left45: {bearing: -45}
  front: {bearing: 0}
  right45: {bearing: 45}
  right: {bearing: 90}
ping_order: [left, left45, front, right45, right]
