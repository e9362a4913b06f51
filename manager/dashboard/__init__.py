"""Read-only pages for browsers, and metrics and health for monitoring."""
