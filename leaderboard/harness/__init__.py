"""Runs a policy over programs: jobs, workers, executors and the store."""
