"""One training run: its rows, the branches that are fitted to them, and their calibration. Start at `run.py`."""
