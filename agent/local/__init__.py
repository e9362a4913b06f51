"""The agent's local socket, for the tray and `fallow-agent`. The operating system says who is calling."""
