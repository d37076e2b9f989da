"""Cell profiles, a mixture over what they leave unexplained, and the thresholds that turn it into levels."""

from cellwatch_models.detector.detector import Detector
from cellwatch_models.detector.options import DetectorOptions, Summary, TooLittleHistoryError
from cellwatch_models.detector.rows import Condition, Level, Rows, Scores

__all__ = ["Condition", "Detector", "DetectorOptions", "Level", "Rows", "Scores", "Summary", "TooLittleHistoryError"]
