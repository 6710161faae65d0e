"""The TensorFlow graph from raw strings to answers. A SavedModel holds it, and it runs models that do not convert."""
