"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

TABLE_NOT_INDEXED = Code(
    "table_not_indexed", "warning", "A saved table lacks a column that the index needs."
)
