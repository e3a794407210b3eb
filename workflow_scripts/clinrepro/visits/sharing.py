"""Which conditions may be named in what is shared."""

FEWEST_PATIENTS = 5  # CPRD's rule for any cell that is reported
COMMON_SHARE = 0.01  # of test patients, for a row in the per-disease table
