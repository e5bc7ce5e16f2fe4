# @package _global_
defaults:
  - override /features: etrims
  - override /classifier: intersection

data: {kind: etrims, root: null, fold: null}
context: {scales: 7}
stages: 4
grid: 4
samples: 2500
unseen: 0.5
prior: 1
intensity: 8-bit
