"""Finding each joint's zero, direction and range."""
