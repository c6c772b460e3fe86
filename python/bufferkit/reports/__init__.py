"""Where a program's memory goes, and why: one report, shown as text, JSON or a picture."""
