# @package _global_
defaults:
  - override /features: none
  - override /classifier: forest

data: {kind: characters, root: null}
features: {inpainting: {}}
context: {scales: 3}
stages: 4
samples: 10000
unseen: 0
prior: 1
intensity: 8-bit
