# @package _global_
# The most accurate without a download, for colour photos.
defaults:
  - override /features: photo
  - override /classifier: intersection

classifier: {penalties: [0.02, 0.04]}
stages: 4
grid: 8
samples: 4000
unseen: 1
damping: mean
prior: 0.8
copies: 1
zoom: 1.3
