"""The manager's one TLS port: a thin layer of sockets and timers around `manager.pool`."""
