sensors:
  imu: [ax, ay]
  sonar: range
target: {class: gait}
window: 8
stride: 4
group: person
