"""The command line: turns options into typed objects, and shows progress and results."""
