"""One module a task, whose `score` turns a run's saved predictions into values on resamples."""
