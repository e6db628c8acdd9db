"""From a report to files and to the screen."""
