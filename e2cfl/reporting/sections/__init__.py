"""Each module turns runs into figures and tables on one subject."""
