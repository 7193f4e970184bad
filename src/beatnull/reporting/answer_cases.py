"""The wording of every answer, by the conditions under which it is given."""

from enum import StrEnum
from typing import NamedTuple


class Finding(StrEnum):
    """How a study's summary counts an outcome, the most favourable first."""

    USEFUL = "useful"
    FAINT = "faint"
    UNDECIDED = "undecided"
    COVARIATES = "covariates"
    NO_SIGNAL = "no_signal"
    SKIPPED = "skipped"


class Answer(NamedTuple):
    """One outcome's short reply, its reason, its numbers and the recommended action."""

    finding: Finding
    reply: str
    signal: str
    next_step: str = ""
    command: str = ""
    numbers: str = ""
    caveat: str = ""


_VALIDATE = "beatnull validate models/{model_file} NEW_EXPRESSION NEW_OUTCOMES --out validation"
_UNCAPPED = "--params screening.permutations=null,null_model.permutations=null"
STUDY_CASES = {
    "skipped": Answer(
        Finding.SKIPPED, "Not tested", "{reason}", "Check how its file was read, or add samples."
    ),
    "undecided has_few_permutations": Answer(
        Finding.UNDECIDED,
        "Too few samples to tell",
        "No shuffle of the outcome did better than the real one, but these {n} samples allow too "
        "few different shuffles to be sure.",
        "Collect more independent samples, or test fewer outcomes at once.",
    ),
    "undecided": Answer(
        Finding.UNDECIDED,
        "Undecided",
        "No shuffle of the outcome did as well as the real one, but too few were allowed.",
        "Run the same command without a cap on the shuffles:",
        _UNCAPPED,
    ),
    "not_shown is_clear": Answer(
        Finding.NO_SIGNAL,
        "Not shown",
        "The model seems to predict it, but the stricter test against chance did not confirm that.",
        "Do not rely on it until more samples confirm it. {chance_size}",
    ),
    "not_shown is_open": Answer(
        Finding.NO_SIGNAL,
        "Not with these samples",
        "No link to the {features} was found, but {n} samples are too few to rule out a useful "
        "one.",
        "Do not predict it from these data. {chance_size}",
    ),
    "not_shown": Answer(
        Finding.NO_SIGNAL,
        "No",
        "These {n} samples show no link to the {features}; a model of them is weak at best.",
        "Do not predict it from these data. {chance_size}",
    ),
    "not_beyond_covariates is_confounded": Answer(
        Finding.COVARIATES,
        "These samples cannot tell",
        "The {features} are linked to the outcome, which cannot be told apart from {rivals} here.",
        "Collect samples in which the outcome varies within {rivals}.",
    ),
    "not_beyond_covariates is_explained": Answer(
        Finding.COVARIATES,
        "Not beyond {rivals}",
        "The {features} are linked to the outcome, but {rivals} can explain that.",
        "Do not credit the {features} yet: find out whether {rivals} is technical or biological.",
    ),
    "not_beyond_covariates is_gain_clear": Answer(
        Finding.COVARIATES,
        "Promising, but not confirmed",
        "The {features} are linked to the outcome and seem to improve on {rivals}, but the "
        "stricter test of that did not confirm it.",
        "Confirm it on more samples before you credit the {features}. {added_size}",
    ),
    "not_beyond_covariates is_gain_open": Answer(
        Finding.COVARIATES,
        "Not shown beyond {rivals}",
        "The {features} are linked to the outcome, but {rivals} may be all that they reflect; "
        "{n} samples leave a useful gain open.",
        "Do not credit the {features} yet. {added_size}",
    ),
    "not_beyond_covariates": Answer(
        Finding.COVARIATES,
        "Not beyond {rivals}",
        "The {features} are linked to the outcome, but add little or nothing to {rivals}.",
        "Do not pay for measuring the {features} where you know {rivals}.",
    ),
    "predictable is_gain_useful is_gain_clear": Answer(
        Finding.USEFUL, "Yes", "The {features} improve on a prediction from {rivals} alone."
    ),
    "predictable is_gain_useful": Answer(
        Finding.USEFUL,
        "Yes, but the gain is uncertain",
        "The {features} are linked to the outcome beyond {rivals}; {n} samples leave open how "
        "much that improves a prediction.",
    ),
    "predictable has_covariates": Answer(
        Finding.FAINT,
        "Only faintly",
        "A link to the {features} is detectable beyond {rivals}, but it gives no useful gain.",
        "Study the link as biology, but do not build a test on it yet.",
    ),
    "predictable is_useful": Answer(
        Finding.USEFUL, "Yes", "The {features} predict the outcome better than chance."
    ),
    "predictable": Answer(
        Finding.FAINT,
        "Only faintly",
        "A link to the {features} is detectable, but it is too faint for a useful prediction.",
        "Study the link as biology, but do not build a test on it yet.",
    ),
}
"""Answers by their conditions. The first case whose conditions all hold applies."""

USEFUL_STEPS = {
    "has_model": ("Before relying on it, test its model on a second cohort:", _VALIDATE),
    "is_screen": ("Get its model and plan by running assess on the same files, with:", "{option}"),
    "": ("Save its model by running the same command with:", "--save-model always"),
}
VALIDATION_CASES = {
    "undecided": Answer(
        Finding.UNDECIDED,
        "Undecided",
        "No shuffle of the outcome did as well in {n} new samples, but there were too few.",
        "Validate fewer models at once, or collect more samples.",
    ),
    "not_shown is_training_open": Answer(
        Finding.NO_SIGNAL,
        "Not confirmed",
        "The predictions did not beat chance, but {n} new samples are too few to rule out that "
        "the model works as in training.",
        "Do not use the model yet. Test it on a larger cohort.",
    ),
    "not_shown": Answer(
        Finding.NO_SIGNAL,
        "No",
        "The predictions did not beat chance in {n} new samples.",
        "Do not use the model on such samples. Check that both cohorts were measured alike.",
    ),
    "not_beyond_covariates is_confounded": Answer(
        Finding.COVARIATES,
        "This cohort cannot tell",
        "The predictions beat chance in {n} new samples, but the outcome cannot be told apart "
        "from {rivals}.",
        "Do not count this as a validation. Use a cohort whose outcome varies within {rivals}.",
    ),
    "not_beyond_covariates": Answer(
        Finding.COVARIATES,
        "Not shown beyond {rivals}",
        "The predictions beat chance in {n} new samples, but {rivals} may be all that they "
        "reflect.",
        "Do not count this as a validation. Test the model on a larger cohort.",
    ),
    "predictable is_useful is_calibrated": Answer(
        Finding.USEFUL,
        "Yes",
        "The signal holds in {n} new samples{beyond}.",
        "Apply the model to new samples of this kind:",
        "beatnull predict MODEL EXPRESSION --out predictions.csv",
    ),
    "predictable is_useful": Answer(
        Finding.USEFUL,
        "Yes, for ranking",
        "The signal holds in {n} new samples{beyond}, but the predicted values were not shown to "
        "carry over.",
        "Use the model only to rank samples.",
    ),
    "predictable": Answer(
        Finding.FAINT,
        "Only faintly",
        "The predictions follow the outcome in {n} new samples{beyond}, but too poorly to be of "
        "use as they are.",
        "Do not use the model as it is. Train one on samples like these.",
    ),
}
STUDY_PHRASES = {
    Finding.USEFUL: "{count} can be predicted{beyond}",
    Finding.FAINT: "{count} {has} a link too faint to use",
    Finding.UNDECIDED: "{count} {is} undecided",
    Finding.COVARIATES: "{count} {has} a signal that {rivals} may explain",
    Finding.NO_SIGNAL: "{count} showed no signal",
    Finding.SKIPPED: "{count} could not be tested",
}
VALIDATION_PHRASES = STUDY_PHRASES | {
    Finding.USEFUL: "{count} held up{beyond}",
    Finding.NO_SIGNAL: "{count} did not beat chance",
}
