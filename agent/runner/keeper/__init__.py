"""The keeper starts, freezes, signals and reaps jobs. It outlives the agent and uses the standard library alone.

Each job runs below a shepherd: a fork of the keeper that is a subreaper, so whatever the job starts stays in that
shepherd's tree however it detaches. Shepherds are reused, so a job costs one spawn and no Python start-up.

The keeper's own process (`main`, `job`) only does what is quick, so that a freeze never waits. The shepherd starts the
job (`spawn`, and as root `isolation`) and measures it against its limits (`watch`). Both act through an `enclosure`.
"""
