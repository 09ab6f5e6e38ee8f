# Found by `falsify`: a gap that narrows so slowly that the car wedges itself, and must retrace its path.
world:
  walls:
    - {from: [-0.2, 0.8], to: [-0.4, 2.9]}
    - {from: [0.3772, 0.6426], to: [-0.61, 2.9]}
goal: {heading: 0, distance: 3.5}
