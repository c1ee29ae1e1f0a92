"""Explanation sources, the teacher and quote matching."""
