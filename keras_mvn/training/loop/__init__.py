"""The gradient-descent loop of a network: steps, epochs, devices, checkpoints, progress and TensorBoard."""
