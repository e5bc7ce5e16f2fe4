kind: linear
penalties: [0.001, 0.01, 0.1]
loss: hinge
epochs: 4
batch: 256
rate: 0.003
