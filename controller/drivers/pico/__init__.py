"""PWM servos behind armlet's own firmware."""
