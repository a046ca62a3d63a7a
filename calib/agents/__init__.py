"""Training online agents in a simulator, through Stable-Baselines3."""
