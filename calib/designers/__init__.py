"""The OTED backend: find parameters under which a policy's rollouts look like the data."""
