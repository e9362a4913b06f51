"""The admin's policy as state machines, for the agent and for the simulator. It is given the time and does no I/O."""
