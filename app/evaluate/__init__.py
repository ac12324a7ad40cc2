"""Scoring a policy, and attacking the guard."""
