"""From a trace to its tables: the hooks, the plugins, the report and what tables share."""
