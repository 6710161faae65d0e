"""Training the fast model on a teacher's answers. Importing this does not load TensorFlow."""

from keras_mvn.workflows.distillation.distilling import Distillation, distill, self_train, unlabelled_texts

__all__ = ["Distillation", "distill", "self_train", "unlabelled_texts"]
