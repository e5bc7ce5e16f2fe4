# The paper's features for MSRC-21 and CamVid.
lab_jet: {sigmas: [0.25, 0.5, 1, 2, 4, 8], order: 0}
sift: {patches: [24, 48]}
ab_histogram: {bins: 13, sigma: 8}
position_prior: {sigma: 4}
