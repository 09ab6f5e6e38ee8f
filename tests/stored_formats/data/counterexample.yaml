# thesis fails collisions: expected 0; had 1, hitting (0.00, 0.90) at 4.11 s
# Found in run 3 of a search of survey.yaml, at:
#   world.posts.0.at.0: 0.181
#   world.posts.0.at.1: 0.62205
#   faults.0.kind: blind
#   seed: 702138915
# Shrunk from 1 obstacle and 1 fault to 1 obstacle and 0 faults in 17 runs.
# To run it: python -m sim run counterexample.yaml
format: 1
duration: 6.0
world:
  posts:
    - {at: [0, 1], radius: 0.1}
controller: thesis
