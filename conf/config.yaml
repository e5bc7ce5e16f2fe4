# docs/settings.md explains each option. Later entries override earlier ones.
defaults:
  - options  # those of Config
  - _self_
  - features: auto
  - context: jet
  - classifier: auto
  - optimizer: auto
  - data: scenes
  - preset: null
  - bayes: null
  - sweeps: null
  - override hydra/job_logging: none
  - override hydra/launcher: in_turn

seed: 0

out: null
overwrite: false
cache: null
sweep: null
bayes: null

wandb:
  mode: offline
  project: s4tc
  entity: null

hydra:
  # Runs make their own folders, so Hydra writes nothing but a sweep's multirun.yaml.
  output_subdir: null
  run: {dir: .}
  sweep: {dir: "${out}/hydra", subdir: .}
  job: {chdir: false}
  hydra_logging: {loggers: {jax: {level: WARNING}, httpx: {level: WARNING}, httpx2: {level: WARNING}}}
  help:
    template: |
      usage: s4tc train [-m] [GROUP=CHOICE]... [OPTION=VALUE]...

      Trains a model, or with -m a sweep of them. For your own files:
        s4tc train data=folder data.root=DIR out=RUN

      Groups:
      $APP_CONFIG_GROUPS
      Options:
      $CONFIG
