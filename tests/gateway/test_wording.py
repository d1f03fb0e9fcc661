import pytest

from firmware_bridge.fields import FIELDS, TARGETS
from firmware_bridge.flags import Cause, Flag
from gateway.wording import BASES, event_words, flag_words, subject_words
from models.calibration.manifest import Basis


def test_every_field_and_target_has_plain_words():
    for subject in (*FIELDS, *TARGETS):
        assert "_" not in subject_words(subject), subject
    assert set(Basis.__args__) <= set(BASES)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        (Flag.of(Cause.STUCK, "pm25_cf1_b"), "The second PM2.5 sensor is stuck."),
        (Flag.of(Cause.CELL, "no2_we_mv"), "The cell behind the NO₂ signal has failed."),
        (Flag("from_a_later_release:x"), "A flag that this release does not know."),
    ],
)
def test_a_flags_words(flag, words):
    assert flag_words(flag) == words


def test_an_event_names_its_subject_plainly():
    event = {"kind": "fault", "state": "raised", "cause": "", "subject": "rh_pct", "message": "rh_pct has stopped."}
    assert event_words(event) == "The humidity has stopped."
