"""Serial devices emulated over a simulated arm."""
