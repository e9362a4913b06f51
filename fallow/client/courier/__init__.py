"""The courier: one detached process per user, machine and pool that sends submits and brings results home."""
