"""The chapter of an ungrouped code. Chapters that the systems share have one name, so mixed data agree."""

from bisect import bisect_right

# Each chapter's first code in ICD-9, ICD-10 and Read version 2.
_STARTS = {
    "Infectious and parasitic diseases": ("0", "A", "A"),
    "Neoplasms": ("140", "C", "B"),
    "Endocrine, nutritional and metabolic diseases": ("240", "E", "C"),
    "Blood and blood-forming organs": ("280", "D50", "D"),
    "Mental and behavioural disorders": ("290", "F", "E"),
    "Nervous system and sense organs": ("320", "", "F"),
    "Nervous system": ("", "G", ""),
    "Eye and adnexa": ("", "H", ""),
    "Ear and mastoid process": ("", "H60", ""),
    "Circulatory system": ("390", "I", "G"),
    "Respiratory system": ("460", "J", "H"),
    "Digestive system": ("520", "K", "J"),
    "Genitourinary system": ("580", "N", "K"),
    "Pregnancy, childbirth and the puerperium": ("630", "O", "L"),
    "Skin and subcutaneous tissue": ("680", "L", "M"),
    "Musculoskeletal system and connective tissue": ("710", "M", "N"),
    "Congenital anomalies": ("740", "Q", "P"),
    "Perinatal conditions": ("760", "P", "Q"),
    "Symptoms, signs and ill-defined conditions": ("780", "R", "R"),
    "Injury and poisoning": ("800", "S", "S"),
    "External causes": ("E", "V", "T"),
    "Health status and contact with services": ("V", "Z", "Z"),
    "Codes for special purposes": ("", "U", ""),
    "History, examination, procedures and administration": ("", "", "0"),
    "": ("", "", "a"),  # Read's drugs and appliances
}
_COLUMNS = {"ICD9CM": 0, "ICD10": 1, "ICD10CM": 1, "READ": 2}
_RANGES = {
    system: sorted((starts[column], name) for name, starts in _STARTS.items() if starts[column])
    for system, column in _COLUMNS.items()
}


def chapter_of_code(code: str) -> str:
    system, _, code = code.partition("//")
    ranges = _RANGES.get(system, [])
    after = bisect_right(ranges, code, key=lambda chapter: chapter[0])
    is_procedure = system == "ICD9CM" and code[2:3] == "."
    return ranges[after - 1][1] if after and not is_procedure else ""
