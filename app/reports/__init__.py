"""Web pages and animations of runs."""
