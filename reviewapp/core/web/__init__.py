"""Base classes and shortcuts for views, forms and the REST API."""
