# @package _global_
# Empirical Bayes on MSRC-21, by observation model, context and size.
defaults:
  - override /data: msrc
  - override /bayes: classifier

sweep: eb_msrc
hydra:
  sweeper:
    params:
      bayes: classifier,quantisers
      bayes.method: >-
        {context:image},
        {context:neighbourhood,size:1},{context:neighbourhood,size:2},{context:neighbourhood,size:4},
        {context:enriched,size:2},
        {soft:false},{soft:false,calibrate:true},{soft:true},{soft:true,calibrate:true}
