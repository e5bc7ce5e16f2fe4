# @package _global_
defaults:
  - override /features: colour

data: {kind: scenes, train: 48, test: 16, size: 128}
stages: 3
samples: 6000
