"""Data sets, their statistics, and generated data."""
