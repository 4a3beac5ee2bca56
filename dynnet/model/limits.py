"""Bounds on a model, far above real use, so that a damaged file is refused before it is costly."""

TEXT_BYTES = 256 << 20
TEXT_ITEMS = 16_000_000  # What it takes to parse a text follows these, and not its length.
GROUP_ITEMS = 4  # A list or a mapping counts as so many.
ARCHIVE_BYTES = 4 << 30  # of an .npz file, unpacked
ARCHIVE_GROWTH = 64 << 20  # what unpacking may add, beyond ten times the file's own size
YAML_CHARACTERS = 1_000_000  # apart from long lists of numbers, which are read separately
NESTING = 16
ALIASED_ITEMS = 1_000_000
ITEM_CHARACTERS = 32  # A longer text counts as several items.
SIGNALS = 10_000
CONNECTIONS = 50_000
SIZE = 1_000_000
DELAY = 1_000_000
TAPS = 1_000_000  # over all connections
SPECTRAL_RADIUS_DELAYS = 1_000  # Each takes an eigenvalue problem.
VALUES = 100_000_000  # weights and biases; and again the entries of all delay lines
NAME_LENGTH = 256
