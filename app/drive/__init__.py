"""Opening a port and running a policy on it."""
