"""Learning any Gymnasium task."""
