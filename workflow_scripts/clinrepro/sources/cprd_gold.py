"""CPRD GOLD as delivered, with linked HES. A patient's practice is the end of their patid."""

from clinrepro.reading.cprd_database import Database, DeliveryOptions


class Options(DeliveryOptions):
    pass


DATABASE = Database(
    name="gold",
    title="CPRD GOLD",
    events=("clinical", "referral"),
    code="medcode",
    read_code="readcode",
    term="desc|readterm",
    acceptable="accept",
    left="tod",
    died="deathdate",
    practice=(),
)
GENERATED = DATABASE.describe({"mark", "practice", "hes_hosp", "eligibility", DATABASE.dictionary})
READERS = {
    "patients": DATABASE.read_patients,
    "diagnoses": DATABASE.read_diagnoses,
    "diagnosis_names": DATABASE.read_names,
}
locate, inspect, parts_of = DATABASE.locate, DATABASE.inspect, DATABASE.parts_of
