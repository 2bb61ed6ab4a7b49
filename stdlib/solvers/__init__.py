"""Routines that call a model's own function: differential equations, integrals and roots.

Gradients come from running the same algorithm on dual numbers, which `frame` describes.
"""
