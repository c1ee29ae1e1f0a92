"""Tests that open the data of earlier releases."""
