"""`marginserve.fit` as scikit-learn estimators, with that library's names, defaults and conventions."""

try:
    from marginserve.estimators.perceptron import PerceptronClassifier
    from marginserve.estimators.svm import LinearSVMClassifier, SVMClassifier
except ImportError as error:
    raise ImportError("The estimators need scikit-learn 1.7 or later: pip install 'marginserve[sklearn]'.") from error

__all__ = ["LinearSVMClassifier", "PerceptronClassifier", "SVMClassifier"]
