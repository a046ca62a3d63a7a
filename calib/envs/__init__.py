"""Gymnasium's and Stable-Baselines3's interfaces over the simulators."""
