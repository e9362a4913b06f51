"""The service on each lab PC: senses the owner, applies the policy and runs jobs."""
