"""Label each outcome for regression, in two classes and in three."""
