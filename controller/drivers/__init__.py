"""Serial drivers behind the `Arm` interface."""
