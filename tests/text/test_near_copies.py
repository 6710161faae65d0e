import numpy as np
import pytest
from scipy import sparse

from keras_mvn.text import near_copies
from keras_mvn.text.survey import survey_texts

FOOTER = " Kind regards from all of us. This message is confidential, and may not be passed on to anyone else."


def families(texts, labels):
    places = np.unique(labels, return_inverse=True)[1]
    return survey_texts([list(texts)], sparse.csr_matrix(np.eye(places.max() + 1)[places])).families


@pytest.mark.parametrize(
    "copy",
    [
        "Re: {}",
        "FWD: re: {}",
        "Any news? I have been waiting for a week now.\n\nOn Monday I wrote:\n> {}",
        "{}" + FOOTER,
    ],
)
def test_a_text_and_its_copy_are_one_family_and_other_texts_are_not(copy, tickets):
    found = families([*tickets.text, *map(copy.format, tickets.text)], [*tickets.label] * 2)
    assert (found[:360] == found[360:]).mean() > 0.97
    assert len(set(found[:360])) > 355


def test_a_footer_that_every_text_has_links_none(tickets):
    assert len(set(families(tickets.text + FOOTER, tickets.label))) > 355


def test_the_forms_of_a_template_are_one_family_unless_they_are_the_whole_class(tickets):
    forms = [
        f"Hello, this is customer {n}. My order {7 * n} has still not reached me in town {3 * n}" for n in range(20)
    ]
    assert len(set(families([*forms, *tickets.text], ["delivery"] * 20 + [*tickets.label])[:20])) == 1
    assert len(set(families([*forms, *tickets.text], ["form"] * 20 + [*tickets.label])[:20])) == 20


def test_the_order_of_the_rows_changes_no_key(tickets):
    texts, labels = [*tickets.text, *("Re: " + tickets.text)], [*tickets.label] * 2
    np.testing.assert_array_equal(families(texts[::-1], labels[::-1])[::-1], families(texts, labels))


def test_the_pairs_compared_grow_in_step_with_the_texts():
    shingles = sparse.csr_matrix(np.ones((3000, 5), np.float32))
    assert len(near_copies._candidates(shingles)[0]) <= near_copies.NEIGHBOURS * 3000


def test_quotations_match_a_plain_loop():
    random = np.random.default_rng(0)
    texts = [random.integers(3, size=size).tolist() for size in random.integers(0, 25, 40)]
    seen, expected = set(), []
    for text in texts:
        quoted = [False] * len(text)
        for start in range(len(text) - 5):
            if (run := tuple(text[start : start + 6])) in seen:
                quoted[start : start + 6] = [True] * 6
            seen.add(run)
        expected += quoted
    ids = np.array([token for text in texts for token in text])
    assert near_copies.is_quoted(ids, np.array(list(map(len, texts))), ids < 0).tolist() == expected
    assert 0 < sum(expected) < len(expected)
