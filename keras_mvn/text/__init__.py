"""Strings to token ids with tensorflow-text; the rules of normalisation; vocabularies; pretrained vectors."""

from keras_mvn.text.base_tokenizer import BaseTokenizer
from keras_mvn.text.rule_sets import encoder_rules
from keras_mvn.text.rules import Rules
from keras_mvn.text.tokenizer import Tokenizer
from keras_mvn.text.vectors import load_vectors
from keras_mvn.text.vocabulary import learn_vocabulary

__all__ = ["BaseTokenizer", "Rules", "Tokenizer", "encoder_rules", "learn_vocabulary", "load_vectors"]
