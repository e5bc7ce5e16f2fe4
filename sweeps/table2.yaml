# @package _global_
# MSRC-21 by the jet's order. Each run gives all its stages.
defaults:
  - override /data: msrc

sweep: table2
hydra:
  sweeper:
    params:
      context.order: 0,1,2,3
