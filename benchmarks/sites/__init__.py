"""The same study, served by CogReview and by its alternatives."""

from benchmarks.sites.cogreview import CogReview
from benchmarks.sites.label_studio import LabelStudio
from benchmarks.sites.potato import Potato

# CogReview, the baseline, and an additional comparison.
SITES = (CogReview, Potato, LabelStudio)
