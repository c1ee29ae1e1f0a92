"""Seeded random assignment of participants to splits and of cases to raters."""
