"""Outside pictures for a generator: image folders, other datasets and the paper's sets."""
