"""Every setting, declared once. The command line, TOML files, the estimator and the models all read it here."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, ValidationError, model_validator

from keras_mvn.errors import InputError

DEFAULT_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"

Architecture = Literal["mvn", "amvn", "amb", "mb", "han", "cnn"]
Algorithm = Literal["bayesian", "hyperband", "random"]
Effort = Literal["fast", "auto", "full"]
Links = Literal["all", "previous", "none"]
Pooling = Literal["attention", "mean", "max"]
Strategy = Literal["auto", "single", "mirrored", "multi-worker"]

# These decide what a model's weights are, so a model that goes on training keeps them.
STRUCTURE_SETTINGS = {
    *("model", "vectors", "tokens", "embedding_dim", "ngrams", "encoder", "frozen_encoder"),
    *("views", "view_dim", "selector_dim", "links"),
    *("convolutions", "word_order", "hidden_dim", "lstm_dim", "context_dim", "pooling", "filters", "class_dim"),
}
RUN_SETTINGS = {"strategy", "cpu_replicas", "min_gpus", "checkpoint", "log_dir", "progress", "cache"}


class Settings(BaseModel):
    """`None` means that the value is chosen from the training data."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: Architecture = Field(default="mvn", description="The network.")
    effort: Effort | None = Field(
        default=None, description="Which texts reach the encoder stage: none (fast), the unsure ones (auto), or all."
    )

    # Text
    vectors: str = Field(
        default=DEFAULT_VECTORS,
        description="Starting token vectors: a model-hub name or folder, a vector file, `word2vec` or `none`.",
    )
    tokens: Literal["pieces", "words"] = Field(
        default="pieces", description="Whether an unknown word is cut into pieces or stays unknown."
    )
    min_count: int | None = Field(
        default=None, ge=1, description="Occurrences that a new word needs, in two texts or more."
    )
    max_tokens: int | None = Field(default=None, ge=1, le=65_536, description="Tokens read from each text.")
    embedding_dim: int = Field(default=256, ge=1, description="Width of token vectors, at most that of `vectors`.")
    ngrams: bool = Field(default=True, description="Add a linear branch over token n-grams to the network.")
    encoder: str | None = Field(
        default=None, description="A transformer to fine-tune as the encoder stage: a model-hub name or a folder."
    )
    frozen_encoder: str | None = Field(
        default=None, description="The encoder stage's frozen transformer: a model-hub name or a folder."
    )
    encoder_rate: float | None = Field(default=None, ge=0, description="The encoder's own learning rate. 0 freezes it.")

    # Views
    views: int = Field(default=4, ge=1, description="Number of views.")
    view_dim: int = Field(default=64, ge=1, description="Width of each view.")
    selector_dim: int = Field(default=32, ge=1, description="Width of the hidden layer that scores tokens for a view.")
    links: Links = Field(default="all", description="Which earlier views each view builds on.")
    convolutions: bool = Field(default=False, description="Add four max-pooled convolution rows.")
    word_order: bool = Field(
        default=True, description="Let a view weigh a token by its place and the two before it, unlike the paper's."
    )
    hidden_dim: int = Field(default=128, ge=1, description="Width of the classifier's hidden layer.")

    # Multi-binary models
    max_sentences: int = Field(default=20, ge=1, description="Sentences read from each text.")
    max_words: int = Field(default=40, ge=1, description="Tokens in a sentence; a longer one continues as the next.")
    lstm_dim: int = Field(default=100, ge=1, description="Width of each direction of an LSTM.")
    context_dim: int = Field(default=100, ge=1, description="Width of the word and sentence context vectors.")
    pooling: Pooling = Field(
        default="attention", description="How `han` pools. With an encoder, `mean` takes the place of the views."
    )
    filters: int = Field(default=100, ge=1, description="Filters of `cnn` for each of its three window lengths.")
    class_dim: int | None = Field(default=None, ge=1, description="Width of each class's own encoder in `amvn`.")
    alpha: float = Field(default=0.5, ge=0, description="Weight of the one-against-the-rest losses.")
    beta: float = Field(default=1.0, ge=0, description="Weight of the multi-class loss.")
    gamma: float = Field(default=0.1, ge=0, description="Weight of the adversarial loss.")
    delta: float = Field(default=0.1, ge=0, description="Weight of the orthogonality loss.")
    reversal: float = Field(
        default=1.0, ge=0, description="Strength of the reversed gradient. At 0 the discriminator learns unopposed."
    )
    reversal_steps: int = Field(default=0, ge=0, description="Training steps over which `reversal` rises from 0.")
    reversal_reaches_encoders: bool = Field(
        default=True, description="Whether the reversed gradient trains the encoders as well as the shared attention."
    )

    # Training
    dropout: float = Field(default=0.2, ge=0, lt=1, description="Dropout before the output layer.")
    embedding_dropout: float | None = Field(
        default=None, ge=0, lt=1, description="Dropout on the views' token vectors."
    )
    token_dropout: float = Field(
        default=0.0, ge=0, lt=1, description="Fraction of tokens hidden in each training step."
    )
    optimizer: Literal["adam", "rmsprop", "adadelta"] = Field(default="adam", description="The update rule.")
    learning_rate: float | None = Field(default=None, gt=0, description="The optimiser's step size.")
    embedding_rate: float | None = Field(
        default=None, ge=0, description="Multiplies the learning rate of token vectors."
    )
    averaging: float = Field(
        default=0.75, ge=0, lt=1, description="Decay of the weights' running average, taken four times an epoch."
    )
    batch_size: int | None = Field(default=None, ge=1, description="Texts in each step.")
    epochs: int | None = Field(default=None, ge=1, description="Most passes over the training texts.")
    patience: int | None = Field(default=None, ge=1, description="Epochs without a better validation loss to allow.")
    validation_share: float | None = Field(
        default=None, ge=0, lt=1, description="Fraction of rows held out when no validation data is given."
    )
    refit: bool | None = Field(
        default=None, description="Train again on all rows, held-out ones included, for the best number of epochs."
    )
    class_weight: Literal["balanced"] | dict[str | bool | int | float, NonNegativeFloat] | None = Field(
        default=None, description="`balanced`, or a weight for some labels by name. Classes are unweighted without it."
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="The same seed and data give the same model.")
    mixed_precision: Literal["off", "float16", "bfloat16"] = Field(
        default="off", description="Train in reduced precision. The saved model is float32 either way."
    )

    # Where and how a run happens. These are not saved with the model.
    strategy: Strategy = Field(default="auto", description="How training is spread over devices and machines.")
    cpu_replicas: int | None = Field(default=None, ge=1, le=64, description="Split the CPU into this many devices.")
    min_gpus: int = Field(default=0, ge=0, description="Refuse to train with fewer GPUs than this.")
    checkpoint: Path | None = Field(default=None, description="The file from which an interrupted run resumes.")
    log_dir: Path | None = Field(default=None, description="A folder for TensorBoard's logs.")
    progress: bool = Field(default=True, description="Show a progress bar when standard error is a terminal.")
    cache: bool | Path = Field(
        default=True, description="Keep a frozen encoder's or a teacher's answers for later runs, or a folder for them."
    )

    @model_validator(mode="after")
    def _check_encoder(self) -> Self:
        if self.encoder is not None and self.model not in ("mvn", "amvn"):
            raise InputError(f"`encoder` works with the models mvn and amvn, not with {self.model}.")
        if self.encoder is not None and self.pooling != "attention" and (self.model, self.pooling) != ("mvn", "mean"):
            raise InputError("With an encoder, `pooling` can only be changed to mean, and only for mvn.")
        if self.encoder is not None and self.frozen_encoder is not None:
            raise InputError(
                "The encoder stage is either `encoder`, which is fine-tuned, or `frozen_encoder`. Give one."
            )
        return self

    @property
    def has_default_vectors(self) -> bool:
        return self.vectors == DEFAULT_VECTORS

    def of_model(self) -> dict[str, Any]:
        """The settings that shape the model, as JSON values."""
        return self.model_dump(mode="json", exclude=RUN_SETTINGS)


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Checks `values`, turning pydantic's report into one short message."""
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:  # A rule about several settings.
            raise problem["ctx"]["error"] from None
        name = str(problem["loc"][0])
        if problem["type"] != "extra_forbidden":
            raise InputError(f"Setting `{name}` cannot be {problem['input']!r}: {problem['msg']}.") from None
        choices = difflib.get_close_matches(name, Settings.model_fields) or list(Settings.model_fields)
        raise InputError(f"There is no setting `{name}`. Did you mean: {', '.join(choices)}?") from None


def check_same_structure(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> None:
    """Refuses `later` settings under which a model could not keep its weights."""
    for name in sorted(STRUCTURE_SETTINGS & earlier.keys() & later.keys()):
        if later[name] != earlier[name]:
            raise InputError(f"`{name}` must stay {earlier[name]!r} in a model that is trained further. Train afresh.")


def parse_assignment(assignment: str) -> dict[str, Any]:
    """Reads `KEY=VALUE` as TOML, where a value that is plain text needs no quotes."""
    name, equals, value = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, got {assignment!r}.")
    try:
        return {name.strip(): tomllib.loads(f"value = {value}")["value"]}
    except tomllib.TOMLDecodeError:
        return {name.strip(): value.strip()}


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read settings from {path}: {error}") from None
