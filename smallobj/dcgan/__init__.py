"""The stabilised DCGAN that makes new small objects."""
