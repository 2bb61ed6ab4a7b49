"""The Python interface. Each part uses only those after it.

functions, model_and_fit   what a user calls: `load`, `compare`, `Model`, `Fit`
outputs/                   files, plots, reports and explanations of a fit
assessment/                simulating from, checking and comparing models
asking/                    queries, summaries and draws by name
inference/                 a model and a fit as plain records, and sampling
results/                   the tables and answers that come back
"""
