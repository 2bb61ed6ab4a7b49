"""The methods that check and compare models."""


class ModelAnalyses:
    pass


class FitAnalyses:
    pass
