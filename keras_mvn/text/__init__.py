"""Strings to token ids with tensorflow-text; vocabularies; pretrained vectors."""

from keras_mvn.text.base_tokenizer import BaseTokenizer
from keras_mvn.text.tokenizer import Tokenizer
from keras_mvn.text.vocabulary import learn_vocabulary

__all__ = ["BaseTokenizer", "Tokenizer", "learn_vocabulary"]
