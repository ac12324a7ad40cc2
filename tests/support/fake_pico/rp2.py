"""Only a Pico has this module."""
