# Colour at the pixel and nothing wider.
lab_jet: {sigmas: [1, 2], order: 0}
