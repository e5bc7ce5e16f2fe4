kind: forest
trees: 100
penalties: [5]  # the fewest samples in a leaf
