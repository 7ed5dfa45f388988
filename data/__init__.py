"""The rendered sample study."""
