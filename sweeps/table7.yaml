# @package _global_
# In-painting of characters by the jet's order.
defaults:
  - override /data: characters

sweep: table7
hydra:
  sweeper:
    params:
      context.order: 0,1,2,3
