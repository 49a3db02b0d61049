"""The layers and plumbing that several networks share."""

MASKED = -1e9  # The logit of what may not be chosen. It is finite, so that padding yields no NaN.
