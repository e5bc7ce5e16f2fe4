# @package _global_
# The most accurate, for photos. The first use downloads DINOv2's weights.
defaults:
  - override /features: dinov2
  - override /context: guided
  - override /classifier: mlp

classifier: {hidden: 64}
stages: 3
grid: 4
samples: auto
unseen: 1
damping: 0
prior: 0.8
