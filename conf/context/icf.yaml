kind: icf
scales: auto
draws: 48
seed: ${seed}
