# joblib, one run at a time unless hydra.launcher.n_jobs says otherwise: each run takes a few GB.
defaults:
  - joblib

n_jobs: 1
