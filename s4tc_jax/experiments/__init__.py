"""Runs, their scores, and reports of them."""
