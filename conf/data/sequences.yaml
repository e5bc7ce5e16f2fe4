kind: sequences
train: 24
test: 8
length: 4096
