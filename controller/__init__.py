"""What runs beside the arm. Nothing here imports torch, PyBullet or Gymnasium."""
