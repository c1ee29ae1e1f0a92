"""Read-only summaries and exports of a corpus."""
