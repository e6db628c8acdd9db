"""What every layer may use: errors, diagnostics, options, processes and the terminal."""
