"""MLflow tracking.

`recorder` starts a subprocess in which `runs` logs to the `store`, and `ui` serves that store.
`packaging` logs a model with `beatnull_loader`, which calls `model`. Logged models name
``beatnull.tracking.model._load_pyfunc``, so that function cannot be moved or renamed.
"""
