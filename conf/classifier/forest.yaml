kind: forest
trees: 100
penalties: [10]  # the fewest samples in a leaf
