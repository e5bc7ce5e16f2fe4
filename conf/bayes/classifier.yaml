# Empirical Bayes on a small classifier's labels. docs/empirical-bayes.md explains each option.
observations: {kind: classifier, stride: 10, words: 200, hidden: 64}

method:
  context: default  # or a published one: neighbourhood, image, enriched
  # The default's settings.
  soft: true
  calibrate: false
  # The published method's.
  size: 2
  neighbours: 500
  repeats: 2
  search: approximate
  inverse: kl
