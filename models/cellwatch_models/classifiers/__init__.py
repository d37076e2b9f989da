"""Four classifiers that follow scikit-learn's conventions."""

from cellwatch_models.classifiers.boost import WeightClusterBoost
from cellwatch_models.classifiers.flows import MixtureFlowClassifier
from cellwatch_models.classifiers.forest import WeightedRandomForest
from cellwatch_models.classifiers.svm import HuffmanSVM

__all__ = ["HuffmanSVM", "MixtureFlowClassifier", "WeightClusterBoost", "WeightedRandomForest"]
