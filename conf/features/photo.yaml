# The paper's MSRC features, and learned texture.
defaults:
  - msrc

textons: {words: 96, zooms: [1, 2, 4], sigmas: [16]}
