# Empirical Bayes on colour, texture and SIFT code words.
defaults:
  - classifier
  - _self_

observations: {kind: quantisers}
