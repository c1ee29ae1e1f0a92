"""The modules that import torch. The web process never imports this package."""
