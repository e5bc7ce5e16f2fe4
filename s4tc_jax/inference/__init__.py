"""Labels images of any size: preprocessing and tiles."""
