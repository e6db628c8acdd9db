"""Telling a JAX profile from the files that lie beside it."""

import re

FORMAT = "jax"
# An XSpace message begins with its first plane's name.
PROFILE = re.compile(rb"\n.{1,40}(/device:|/host:|Task Environment)", re.DOTALL)
# What JAX and XProf make from a profile, and put beside it.
DERIVED = re.compile(
    r"(?!.*\.pt\.).*[._]trace\.json\.gz|.*\.(op_stats\w*|hlo_proto)\.pb|cache_version\.txt"
)
