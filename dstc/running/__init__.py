"""The one path by which a workload is planned, run and checked."""
