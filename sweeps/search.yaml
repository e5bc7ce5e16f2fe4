# @package _global_
# Optuna minimises the held-out error. It needs the extra `optuna`; add your data to the command.
defaults:
  - override /hydra/sweeper: optuna

sweep: search
hydra:
  hydra_logging: {loggers: {alembic: {level: WARNING}}}
  sweeper:
    n_trials: 20
    n_jobs: 1
    sampler: {seed: 0, n_startup_trials: 8}  # With a seed, a repeated search finds its trials done.
    params:
      context.order: range(0, 3)
      context.scales: range(2, 7)
      stages: range(2, 4)
      prior: interval(0.4, 1.0)
