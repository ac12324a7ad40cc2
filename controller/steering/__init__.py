"""What turns an aim into one tick's left, stay and right, where no policy does."""
