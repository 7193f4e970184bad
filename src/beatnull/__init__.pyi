from .api import Study, assess, check, forecast, predict, screen, validate
from .errors import InputError
from .estimators.sklearn_forests import (
    WideForestClassifier,
    WideForestRegressor,
    WideForestSurvival,
)
from .estimators.sklearn_linear import (
    CoxElasticNetCV,
    CoxRidgeCV,
    ElasticNetPathCV,
    LogisticLassoCV,
)
from .estimators.sklearn_svm import TunedSVC, TunedSVR

__version__: str
__all__ = [
    "CoxElasticNetCV",
    "CoxRidgeCV",
    "ElasticNetPathCV",
    "InputError",
    "LogisticLassoCV",
    "Study",
    "TunedSVC",
    "TunedSVR",
    "WideForestClassifier",
    "WideForestRegressor",
    "WideForestSurvival",
    "assess",
    "check",
    "forecast",
    "predict",
    "screen",
    "validate",
]
