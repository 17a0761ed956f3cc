"""What is asked of the simulator, and how the answers are shown."""
