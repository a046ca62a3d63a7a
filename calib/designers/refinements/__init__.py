"""The refinement of a search's answer, for each kind of rollout."""
