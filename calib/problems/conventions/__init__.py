"""Finding the units, order, signs and zeros in which a robot's log differs from its model."""
