# A rectangular car starts in a bay that is too narrow for it to turn in. It reverses out by its rear sonar.
car: {model: cars/rectangular.yaml, heading: 180}
world:
  walls:
    - {from: [-0.13, 0.3], to: [-0.13, -0.3]}
    - {from: [-0.13, -0.3], to: [0.13, -0.3]}
    - {from: [0.13, -0.3], to: [0.13, 0.3]}
  boxes: [{at: [0, 1.3], size: [0.4, 0.3]}]
goal: {heading: 0, distance: 2.2}
expect:
  states: [reversing]
