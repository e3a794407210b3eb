"""CPRD Aurum as delivered, with linked HES. CPRD's own date of death is used, not the practice's."""

from clinrepro.reading.cprd_database import Database, DeliveryOptions


class Options(DeliveryOptions):
    pass


DATABASE = Database(
    name="aurum",
    title="CPRD Aurum",
    events=("observation",),
    code="medcodeid",
    read_code="cleansedreadcode",
    term="term",
    acceptable="acceptable",
    left="regenddate",
    died="cprd_ddate",
    practice=("pracid",),
)
GENERATED = DATABASE.describe({"mark", "practice", "hes_hosp", "eligibility", DATABASE.dictionary})
READERS = {
    "patients": DATABASE.read_patients,
    "diagnoses": DATABASE.read_diagnoses,
    "diagnosis_names": DATABASE.read_names,
}
locate, inspect, parts_of = DATABASE.locate, DATABASE.inspect, DATABASE.parts_of
