# @package _global_
# CamVid by the jet's order.
defaults:
  - override /data: camvid

sweep: table6
hydra:
  sweeper:
    params:
      context.order: 0,1,2,3
