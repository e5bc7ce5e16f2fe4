# Pretrained patch features, and fine detail to sharpen their edges. The first use downloads 88 MB.
dinov2: {weights: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056, patch: auto}
local: {scales: 3, components: 3}
