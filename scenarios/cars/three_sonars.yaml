# A small round car with three sonars and no compass. It takes its heading from its wheel encoders.
radius: 0.08
mass: 0.6
tick: 0.05
sonars:
  left: absent
  right: absent
compass: absent
encoders: {counts_per_revolution: 40}
