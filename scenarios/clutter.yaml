# A dozen boxes, posts and short walls. Each seed generates a different world: try --seed 7.
seed: 3
world:
  clutter: {count: 12, gap: 0.55}
goal: {heading: 0, distance: 6}
expect:
  time_to_goal: 60
