kind: folder
root: null
void: null
axes: null
given_layout: null
