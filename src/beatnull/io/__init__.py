"""Panels of samples: joining, transforming and filtering what the files hold."""
