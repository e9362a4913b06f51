"""The service that keeps the queue, the files and the pool's identity, and matches jobs to machines."""
