# @package _global_
defaults:
  - override /features: msrc
  - override /classifier: intersection

data: {kind: msrc, root: null, score: test}
context: {scales: 8}
stages: 5
grid: 8
samples: 2500
unseen: 0.5
damping: 0.5
prior: null
