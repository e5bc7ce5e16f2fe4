# The paper's features for eTRIMS.
lab_jet: {sigmas: [1, 2, 4, 8, 16, 32], order: 2}
sift: {patches: [16]}
