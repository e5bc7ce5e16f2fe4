# Rich texture for photos, and fine detail to sharpen its edges.
fisher: {words: 32, sigma: 16}
textons: {words: 96, zooms: [1, 2, 4], sigmas: [16]}
local: {scales: 3, components: 3}
position_prior: {sigma: 4}
