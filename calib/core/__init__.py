"""What every other package may use: errors, files, options, progress and jobs."""
