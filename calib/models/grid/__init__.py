"""MiniGrid's tasks, level generators and views."""
