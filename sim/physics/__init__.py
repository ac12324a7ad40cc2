"""The two simulators, and what turns and bears a simulated arm."""
