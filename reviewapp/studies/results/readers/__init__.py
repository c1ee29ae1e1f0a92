"""Parsers for the tables that `rater_agreement` and `score_texts` read."""
