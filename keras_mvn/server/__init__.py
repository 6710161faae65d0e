"""`keras-mvn serve`: TF Serving's REST protocol on a model file, without TensorFlow or Docker."""

from keras_mvn.server.running import Server, serve

__all__ = ["Server", "serve"]
