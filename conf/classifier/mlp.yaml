kind: mlp
hidden: 64
penalties: [0.001, 0.01]
loss: softmax
epochs: 4
batch: 256
rate: 0.003
