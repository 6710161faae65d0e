"""The ways of training. Each prepares one or more jobs, and passes them to `training.run`."""
