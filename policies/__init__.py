"""Learners, export and pretrained policies."""
