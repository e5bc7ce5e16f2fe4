kind: auto_context
scales: auto
