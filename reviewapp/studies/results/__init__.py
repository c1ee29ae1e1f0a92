"""Statistics, text scores and exports of a study."""
