"""The error for mistakes that a user can put right."""


class InputError(ValueError):
    """Bad data, a bad path or a bad setting. The command line prints its message and nothing else."""
