"""Ways to measure a fit's error on a log, by what the simulator allows."""
