"""The most that smallobj reads. Each limit lies above what public aerial datasets bring."""

PIXELS = 2**30
OBJECTS_PER_IMAGE = 100_000
CLASSES = 100_000
LABEL_BYTES = 64 * 10**6
"""Of one image's label file."""
FILE_BYTES = 4 * 10**9
"""Of an image, or of a COCO file."""
