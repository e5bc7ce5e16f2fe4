kind: guided
order: 2
scales: auto
sigmas: [4, 16]
flat: 0.03
finest: 1
