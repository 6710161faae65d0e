"""From examples to a trained model: batches, optimisers, the n-gram branch and the loop."""
