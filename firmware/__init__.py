"""MicroPython for the board, and the wire protocol that the host shares."""
