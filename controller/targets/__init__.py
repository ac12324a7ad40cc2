"""Targets as people and programs write them."""
