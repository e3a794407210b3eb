"""Patients' visits as flat arrays, from dated diagnoses to examples."""
