"""One module per `cogreview` command."""
