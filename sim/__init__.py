"""Simulated arms, tasks and mock serial devices."""
