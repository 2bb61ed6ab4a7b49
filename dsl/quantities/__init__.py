"""What users ask of a model: monitors, queries, the deviance and the joint density."""
