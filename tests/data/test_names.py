"""What a column's English name suggests."""

import pytest

from unspur._data.names import names_personal_data


@pytest.mark.parametrize(
    "name",
    ["PatientID", "patient", "name", "ssn", "nhs_number", "donor_id", "DOB", "birth_date", "SOPInstanceUID"],
)
def test_identifiers_names_and_birth_dates_are_personal(name):
    assert names_personal_data(name)


@pytest.mark.parametrize("name", ["hospital_id", "Manufacturer", "site_name", "PatientSex", "study_date"])
def test_places_devices_and_demographics_are_not_personal(name):
    assert not names_personal_data(name)
