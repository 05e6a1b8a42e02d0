"""The properties as pytest tests."""
