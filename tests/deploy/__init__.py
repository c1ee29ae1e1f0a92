"""Tests of the deployment files and of production servers."""
