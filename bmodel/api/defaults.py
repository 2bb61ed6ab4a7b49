"""The defaults of the analyses, for every interface. Those of sampling are in `Settings`.

`bmodel --help` reads this module, so it must import nothing heavy.
"""

APPROXIMATE_DRAWS = 2000
SIMULATED_DRAWS = 1000
PRIOR_CHECK_DRAWS = 4000
FAKE_SETS = 1
IMPUTED_SETS = 5

CRITERIA = ("loo", "waic", "dic", "kfold", "evidence")
CRITERION = "loo"
FOLDS = 10

REPLICATES = 200
# A calibration makes many fits, so each is kept short.
CALIBRATION_SAMPLING = {"ess": 300, "chains": 2, "max_time": 60}
