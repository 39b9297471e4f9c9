"""Stage forms, the templates that schedule them, and the ISA table. Imports nothing from the rest."""
