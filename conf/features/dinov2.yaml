# Pretrained patch features, and fine detail to sharpen their edges. The first use downloads 88 MB.
dinov2: {}
local: {scales: 3, components: 3}
