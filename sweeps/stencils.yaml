# @package _global_
# The five stencils under the same features and classifier. Also for data=etrims and data=characters.
defaults:
  - override /data: msrc

sweep: stencils
hydra:
  sweeper:
    params:
      context: jet,ms_ssl,ms_cm,icf,auto_context
