"""The keras-pain command."""
