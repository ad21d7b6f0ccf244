"""New training images: plan them from labels alone, render them, and write the copy."""
