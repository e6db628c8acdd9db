"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

WORKBOOK_COLUMNS_CUT = Code(
    "workbook_columns_cut", "warning", "A table has more columns than a sheet can hold."
)
