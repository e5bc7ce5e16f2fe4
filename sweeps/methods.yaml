# @package _global_
# Joint beside stagewise training, over the jet's order and scales. Add your data to the command.
sweep: methods
hydra:
  sweeper:
    params:
      training: joint,stagewise
      context.order: 0,2,3
      context.scales: 2,5
