"""The admin's pages for study setup."""
