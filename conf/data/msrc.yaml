# @package _global_
defaults:
  - override /features: msrc
  - override /classifier: intersection

data: {kind: msrc, root: null, score: test}
classifier: {penalties: [0.02, 0.04]}
context: {scales: 8}
stages: 5
grid: 8
samples: 2500
unseen: 0.5
damping: mean
prior: null
intensity: 8-bit
