"""The rater's pages, blinding, drafts and submissions."""
