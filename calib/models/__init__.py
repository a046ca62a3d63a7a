"""What is simulated: tasks, their parameters, and values for those."""
