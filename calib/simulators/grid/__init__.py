"""MiniGrid: level generators, batched simulation, and the environments."""
