"""A linear probe: a softmax on fixed features, with its penalty chosen by cross-validation.

The features here are the pixels of scikit-learn's digits. A network's embeddings go the same way,
and a PyTorch or CuPy array that is on a GPU stays there.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import phirisk

features, digits = load_digits(return_X_y=True)
train, test, train_digits, test_digits = train_test_split(features, digits, random_state=0)

probe = phirisk.Classifier("softmax", C=[0.01, 0.1, 1], cv=3, standardize=True)
probe.fit(train, train_digits)

print(f"on {probe.device_}: objective {probe.objective_:.6f}, gap {probe.gap_:.1e}")
print(f"held-out error of each C: {probe.curve_['error'][0].round(4)}")
print(f"test accuracy: {probe.score(test, test_digits):.4f}")
print(f"probabilities for a {test_digits[0]}: {probe.predict_proba(test[:1])[0].round(2)}")
