# @package _global_
# The most accurate, for photos. The first use downloads DINOv2's weights.
defaults:
  - override /features: dinov2
  - override /classifier: mlp

context: {scales: 5}
classifier: {penalties: [0.001, 0.01]}
stages: 3
grid: 4
samples: auto
unseen: 1
damping: 0.5
prior: 0.8
