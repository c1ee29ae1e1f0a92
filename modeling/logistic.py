"""L2-regularised logistic regression (alpha = 1) on standardised features.

scikit-learn and SciPy are imported on first use, so that importing this module does not load them.
"""

import numpy as np


class LogisticClassifier:
    def __init__(self, features: np.ndarray, class_indices: np.ndarray) -> None:
        """Fit `features` of shape [sample, feature]. `class_indices` contains every index from 0 upwards."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        # The default solver and tolerance leave errors of up to about 5e-4 in the probabilities.
        regression = LogisticRegression(alpha=1, solver="newton-cholesky", tol=1e-10)
        self.pipeline = make_pipeline(StandardScaler(), regression).fit(features, class_indices)

    def predict_probabilities(self, features: np.ndarray, class_indices: list[int]) -> np.ndarray:
        """Return probabilities of shape [sample, class], renormalised over `class_indices`."""
        from scipy.special import softmax

        # Renormalising `predict_proba` would divide by zero if the selected probabilities underflowed.
        logits = self.pipeline.decision_function(features)
        if logits.ndim == 1:  # a binary model returns only the log-odds of class 1
            logits = np.column_stack([np.zeros_like(logits), logits])
        return softmax(logits[:, class_indices], axis=1)
