"""The units of a response. This module has no imports, so that ``--help`` starts quickly."""

MEASURED_UNITS = "pic50 ic50_molar ic50_um ic50_nm ln_ic50_um sensitivity resistance".split()
UNITS = [*MEASURED_UNITS, "class", "survival"]
