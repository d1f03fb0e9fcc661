"""The default pair of boxes, which is this project's own design: robust regressions on named terms with priors."""
