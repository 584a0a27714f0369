"""Runs a suite on the workers of a Dask cluster. `client` runs in the user's process, and `worker` in each worker."""
