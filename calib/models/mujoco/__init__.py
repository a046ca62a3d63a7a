"""MuJoCo models: Gymnasium's bodies, engines, actuators and parameters."""
