"""Audio, text, statistics and models. No module in this package imports Django."""

import os

# huggingface_hub reads these variables once, when it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Its HTTP client raises OverflowError on a timeout longer than 2**31 milliseconds, so cap it at one day.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"
