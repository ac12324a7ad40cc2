"""Serving a mock arm, and handing one to tests."""
