"""Study setup, practice cases and case assignment."""
