"""The classifiers whose logits a model adds up. To add one, subclass `Branch` and list it in `run.BRANCHES`."""
