"""Recording collection by phone, screening and screening reports."""
