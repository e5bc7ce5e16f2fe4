# Rich texture for photos, and fine detail to sharpen its edges.
fisher: {}
textons: {}
local: {scales: 3, components: 3}
position_prior: {}
