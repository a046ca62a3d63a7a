"""Loading a user's own MJCF or URDF."""
