"""A search from start to finish."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_mvn.config import Algorithm, make_settings
from keras_mvn.data import Examples, as_examples, as_held_out
from keras_mvn.errors import InputError, import_extra
from keras_mvn.workflows.search.plan import SearchPlan
from keras_mvn.workflows.search.space import SpaceSource

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier


def tune(
    classifier: "TextClassifier",
    texts: Any,
    labels: Any = None,
    sample_weight: Any = None,
    *,
    directory: str | Path,
    trials: int | None = None,
    minutes: float | None = None,
    algorithm: Algorithm = "bayesian",
    space: SpaceSource = None,
    validation: Any = None,
) -> "TextClassifier | None":
    """Searches for settings with a lower validation loss than `classifier`'s, and returns a new, trained classifier.

    The data is given as to `TextClassifier.fit`. On a worker of a distributed search, the result is `None`.

    Args:
        directory: Receives `best.keras`, `best.toml`, `trials.csv` and `views.png`. A search in it is resumed.
        trials: The most trials in all, counting the base settings and earlier runs. Without either limit, 20.
        minutes: The time for this call. A trial that would overrun it, even the first, is cut short.
        space: A TOML file or a mapping like `{"views": [2, 4], "dropout": {"min": 0.1, "max": 0.5}}`.
    """
    plan = SearchPlan(classifier.get_params(), directory, trials, minutes, algorithm, space)
    examples = as_examples(texts, labels, sample_weight)
    validation = as_held_out(validation, examples.text_columns)
    return run_search(plan, examples, validation, plan.check_data(examples, validation), type(classifier))


def run_search(
    plan: SearchPlan,
    examples: Examples,
    validation: Examples | None,
    identity: dict[str, Any],
    kind: "type[TextClassifier]",
) -> "TextClassifier | None":
    """`identity` comes from `plan.check_data`, and `kind` makes the classifier of the winner."""
    import_extra("keras_tuner", "tune", "A search")
    from keras_mvn.workflows.search import outputs
    from keras_mvn.workflows.search.trials import Trials
    from keras_mvn.workflows.search.tuner import Tuner

    folder, trials = plan.folder, Trials(plan, examples, validation)
    with folder.opened(identity, alone_in_charge=plan.role != "worker"):
        Tuner(trials).search()
        if plan.role == "worker":
            return None
        results = folder.results()
        rows = [outputs.trial_row(result, trials.searched_values(result)) for result in results]
        outputs.write_table(folder.table, rows)
        best = results[0]
        if best.error:
            raise InputError(f"No trial succeeded. {best}")
        if plan.settings.model in ("mvn", "amvn"):
            outputs.plot_views(folder.plot, [{"views": plan.settings.views, **row} for row in rows])

        trained, changes = trials.finish(best)
        settings = make_settings({**plan.settings.model_dump(), **changes})
        classifier = kind(**settings.model_dump()).adopt(trained, examples.text_columns)
        classifier.save(folder.model)
        outputs.write_settings(folder.settings, settings)
        return classifier
