"""Learning to move an arm."""
