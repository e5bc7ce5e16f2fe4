# A native W&B sweep: `wandb sweep sweeps/wandb.yml`, then `wandb agent ID`. Add your data to the command.
# It is no Hydra config, hence the other suffix. It tunes on held-out training files, never on the test score.
method: bayes
metric: {name: held_out/miou, goal: maximize}
parameters:
  context.order: {values: [0, 1, 2, 3]}
  context.scales: {min: 3, max: 8}
  stages: {min: 2, max: 5}
command: [s4tc, train, wandb.mode=online, "${args_no_hyphens}"]
