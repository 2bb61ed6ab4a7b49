"""Asking about a posterior: queries, summaries and draws by name, exactly or from a fit."""
