"""MiniGrid's batched simulator, its planner and its registered environments."""
