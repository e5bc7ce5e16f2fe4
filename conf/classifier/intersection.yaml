kind: intersection
knots: 4
penalties: [0.03, 0.1]
loss: hinge
epochs: 4
batch: 256
rate: 0.001
