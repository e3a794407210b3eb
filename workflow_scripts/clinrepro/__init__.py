"""From raw health records to the comparison tables of clinical machine learning papers."""

import os

# Libraries read these as they are imported, and every way into the package passes here first.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)
