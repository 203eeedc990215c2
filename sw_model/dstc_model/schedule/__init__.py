"""Plans, folds and strips: how a workload is laid over the core."""
