"""How servos lag and sag, and what makes up for it."""
