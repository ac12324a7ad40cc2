"""What people look at: the animation, the live panel and reports."""
