"""Making an arm file, from a URDF or from another arm."""
