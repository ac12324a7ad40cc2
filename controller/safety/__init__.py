"""What keeps every move safe, and stops the arm when something is wrong."""
