"""Soft Actor-Critic, for any task."""
