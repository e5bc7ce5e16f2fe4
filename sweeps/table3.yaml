# @package _global_
# MSRC-21 by the largest scale. The grid is never coarser than that scale.
defaults:
  - override /data: msrc

sweep: table3
grid: ${carrying_grid:${context.scales},8}
hydra:
  sweeper:
    params:
      context.scales: 1,2,3,4,5,6,7,8
