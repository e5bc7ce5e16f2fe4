# The paper's MSRC features, with learned texture in place of SIFT.
lab_jet: {sigmas: [0.25, 0.5, 1, 2, 4, 8], order: 0}
textons: {words: 96, zooms: [1, 2, 4], sigmas: [8, 32]}
ab_histogram: {bins: 13, sigma: 8}
position_prior: {sigma: 4}
