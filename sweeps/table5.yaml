# @package _global_
# eTRIMS by the jet's order, five folds pooled.
defaults:
  - override /data: etrims

sweep: table5
hydra:
  sweeper:
    params:
      context.order: 0,1,2,3
