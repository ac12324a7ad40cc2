"""What an arm file holds, and how it is read and checked."""
