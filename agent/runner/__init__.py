"""Running one attempt: its sandbox, its files and its processes."""
