"""Files, text, tables, progress and parallel work. Nothing here knows about pathology."""
