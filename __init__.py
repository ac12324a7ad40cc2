"""Take a servo robot arm from simulation to hardware."""
