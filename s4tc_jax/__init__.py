"""Context for any pixel labeller."""
