"""Pure functions on arrays and frozen pytrees. Nothing here touches files, Hydra or wandb."""
