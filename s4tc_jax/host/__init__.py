"""Files, data sets, sampling, training and pictures. Nothing here sees Hydra or wandb."""
