# @package _global_
# The most accurate for photos that needs no download.
defaults:
  - override /features: fisher
  - override /context: guided
  - override /classifier: mlp

first_only: [fisher, textons]
context: {order: 1, scales: 8, sigmas: [16, 64]}
classifier: {penalties: [0.003, 0.01]}
stages: 2
grid: 4
samples: 5000
folds: 6
unseen: 1
damping: 0.5
prior: 0.8
copies: 3
zoom: 1.4
