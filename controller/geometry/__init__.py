"""Where the arm and the things around it are."""
