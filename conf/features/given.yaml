# Another model's output. With features.local=null the image itself is not used.
given: {}
local: {scales: 2, components: 3}
