# The paper's features for MSRC-21 and CamVid.
lab_jet: {}
sift: {}
ab_histogram: {}
position_prior: {}
