"""What a column's English name suggests.

A name may cause a warning, mark a scan's places and times, or keep an identifier out. It changes nothing else.
"""

import re

import numpy as np
import pandas as pd

_PLACE = re.compile(
    r"hosp\w*|sites?|cent(er|re)|clinic|ward|icu|lab|facility|institution|country|state|region|county|city|district|"
    r"location|branch|store|school|scanner|device|machine|batch|plate|source|file|folder|cohort|study"
)
_TIME = re.compile(r"date|year|yr|quarter|season|month|mnth|weekday|day|hour|hr|wave")
_AMOUNT = re.compile(r"time|hours|days|years|length|distance|n|num|number|count")
_MOST_HOURS = 25  # A column `hr` is an hour only with at most 24 values, and one code for missing.
_DATE_WORDS = frozenset(["date", "datetime", "timestamp", "dob", "birthdate", "birthday", "datum", "fecha"])
_SURVIVAL_TIME = re.compile(
    r"(fu|surv(ival)?|follow ?up|os|pfs|dfs|event)? ?(time|days|weeks?|months|years|duration)"
    r"|survival|tenure|os|pfs|dfs|tte|(time|days|months) to .*"
)
_EVENT = re.compile(
    r"(death |vital |os |pfs |dfs )?(event( observed)?|status)|(is )?cens(or(ed|ing)?)?|fustat|death|dead|died"
)

_PEOPLE = "patient|subject|participant|person|customer|client|user|member|student|employee|household"
_RECORDS = f"{_PEOPLE}|account|case|encounter|invoice|order|record|row|sample|serial|visit"
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|mrn|nbr)|id .*|(.* )?({_RECORDS}) ?(id|no|nr|num|number|key)|{_PEOPLE}|index|unnamed 0"
)
_STUDY_SUBJECTS = "patient|subject|subj|participant|donor|respondent|speaker"
_PERSON = f"{_PEOPLE}|{_STUDY_SUBJECTS}"
_PERSONAL_NAME = re.compile(
    rf"(.* )?(({_PERSON}|pat|pt|account|accession|encounter|nhs|medical record) ?"
    r"(u?id|identifier|no|nr|nbr|num|number|key|code|ref|name)"
    r"|(first|last|family|given|full|sur) ?name|mrn|ssn|pid|usubjid)( \d+)?|u?u?id"
)
# Matched without spaces.
_OTHER_PERSONAL_DATA = re.compile(
    r"(patient|pat|pt|subject|participant|person)s?(id|name|no|nr|number|key)?"
    r"|(patients?)?(first|last|family|given|full|sur)?name|medicalrecord.*|dob|.*birth(date|day)|dateofbirth"
    r"|accession.*|.*instanceuid"
)
_IMPERSONAL_NAME = re.compile(r"lot|run|shipment|product|sku|model|version|zip|zipcode|postal|postcode|type")


def name_words(name: str) -> list[str]:
    """The words in lower case, from snake_case or CamelCase."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def names_a_place(name: str) -> bool:
    """False for an amount, such as `time_in_hospital` or `num_lab_tests`."""
    words = name_words(name)
    return any(map(_PLACE.fullmatch, words)) and not _AMOUNT.fullmatch(words[0])


def names_a_time(name: str, values: np.ndarray | pd.Series) -> bool:
    """False for a rate such as `cigsPerDay`, an age in years, or an `HR` that is a heart rate."""
    words = name_words(name)
    if not words or not _TIME.fullmatch(words[-1]) or {"per", "age"} & set(words):
        return False
    return words[-1] != "hr" or pd.Series(values).nunique() <= _MOST_HOURS


def names_a_date(name: str) -> bool:
    """False for amounts such as "sales to date" and "miles since date"."""
    words = name_words(name)
    return not _DATE_WORDS.isdisjoint(words) and "since" not in words and "to" not in words[1:]


def names_a_survival_time(name: str) -> bool:
    return bool(_SURVIVAL_TIME.fullmatch(" ".join(name_words(name))))


def names_an_event(name: str) -> bool:
    return bool(_EVENT.fullmatch(" ".join(name_words(name))))


def names_a_personal_id(name: str) -> bool:
    """Such as `patient_id`, `mrn` or `last_name`."""
    return bool(_PERSONAL_NAME.fullmatch(_spaced(name)))


def names_personal_data(name: str) -> bool:
    """A personal ID, or else a bare `name` or `patient`, a birth date or an image's UID, as DICOM tables have them."""
    return names_a_personal_id(name) or bool(_OTHER_PERSONAL_DATA.fullmatch(_spaced(name).replace(" ", "")))


def names_a_person(name: str) -> bool:
    """A bare noun, such as `customer`."""
    return bool(re.fullmatch(_PERSON, _spaced(name)))


def names_a_study_subject(name: str) -> bool:
    """A bare noun that is seldom anything but an identifier, such as `participant`."""
    return bool(re.fullmatch(_STUDY_SUBJECTS, _spaced(name)))


def names_a_thing(name: str) -> bool:
    """A place, a product or the like, whose codes are not personal."""
    return names_a_place(name) or any(map(_IMPERSONAL_NAME.fullmatch, name_words(name)))


def is_just_name(name: str) -> bool:
    return _spaced(name) == "name"


def names_an_id(name: str) -> bool:
    """Such as `id`, `order_no` or `customer`."""
    return bool(_ID_NAME.fullmatch(_spaced(name)))


def _spaced(name: str) -> str:
    """The name's words and numbers in lower case, with single spaces between them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
