"""The SavedModel for TF Serving, and its client."""
