# The training worlds of train.py, driven by the exported policy. Each seed generates a different world.
seed: 3
controller: {use: policy.py:Policy, params: {weights: policy.npz}}
world:
  clutter: {count: 12, gap: 0.55}
goal: {heading: 0, distance: 6}
