# @package _global_
# A quick refiner of another model's probabilities for photos.
defaults:
  - override /features: given
  - override /context: guided
  - override /classifier: mlp

context: {order: 1, scales: 8, sigmas: [4, 16]}
classifier: {penalties: [0.001]}
stages: 2
grid: 4
samples: auto
prior: 0.8
