# @package _global_
# A quick refiner of another model's probabilities for photos.
defaults:
  - override /features: given
  - override /context: guided
  - override /classifier: mlp

context: {order: 1, scales: 8, finest: 8, sigmas: [8, 32]}
classifier: {penalties: [0.001, 0.01], epochs: 8}
stages: 2
grid: 4
samples: auto
prior: 1
