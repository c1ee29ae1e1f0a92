"""The rater's pages, and the admin's preview of them."""
