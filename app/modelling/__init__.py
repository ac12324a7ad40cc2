"""Making arm files: from another arm, or from a URDF."""
