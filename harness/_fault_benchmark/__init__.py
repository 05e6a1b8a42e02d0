"""Measures how well a campaign finds the seeded faults."""
