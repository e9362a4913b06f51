"""The keeper starts, freezes, signals and reaps jobs. It outlives the agent and uses the standard library alone.

Each job runs below a shepherd: a fork of the keeper that is a subreaper, so whatever the job starts stays in that
shepherd's tree however it detaches. Shepherds are reused, so a job costs one spawn and no Python start-up.
"""
