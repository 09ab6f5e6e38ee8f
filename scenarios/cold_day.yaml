# Sound is slower at -20 °C, and the firmware assumes 20, so every range reads 7% long.
duration: 60
world:
  temperature: -20
  boxes:
    - {at: [0, 1.5], size: [0.5, 0.5], heading: 30}
goal: {heading: 0, distance: 3}
expect:
  min_clearance: 0.04
