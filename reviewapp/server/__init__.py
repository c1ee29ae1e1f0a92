"""The web server, middleware, site-wide views and the API router."""
