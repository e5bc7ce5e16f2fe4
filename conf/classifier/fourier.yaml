kind: fourier
waves: 512
gamma: 0.5
penalties: [0.0001, 0.01]
loss: hinge
epochs: 4
batch: 256
rate: 0.003
