"""The ways of choosing which examples to train on (section 8.4.2). High scores are kept."""
