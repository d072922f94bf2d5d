"""Errors, limits, files, arithmetic and array libraries: what every other room uses."""
