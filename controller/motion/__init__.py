"""Ways to move: each decides one tick at a time, and ends with an outcome."""
