kind: jet
order: 2
scales: auto
