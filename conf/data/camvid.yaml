# @package _global_
defaults:
  - override /features: msrc
  - override /classifier: intersection

data: {kind: camvid, root: null, score: test}
context: {scales: 8}
stages: 4
grid: 8
samples: 2500
prior: 0.3
intensity: 8-bit
