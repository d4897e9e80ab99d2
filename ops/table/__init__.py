"""Ops on tables: named columns with a row for each thing found."""
