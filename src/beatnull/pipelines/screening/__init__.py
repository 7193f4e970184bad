"""Test every outcome in closed form."""
