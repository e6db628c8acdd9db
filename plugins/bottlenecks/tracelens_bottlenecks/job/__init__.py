"""The whole job: each rank's graph, joined at its collectives and transfers."""
