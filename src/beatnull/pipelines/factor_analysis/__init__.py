"""Find what decides predictability."""
