"""Working out a move before it is made: a pose for a target, a route, a straight path."""
