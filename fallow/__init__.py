"""What students install, and everything that the agent and the manager share."""

__version__ = "0.1.0"

# The release whose languages and commands Fallow follows: what `if version` and `CondorVersion` report.
HTCONDOR_VERSION = (25, 7, 2)
