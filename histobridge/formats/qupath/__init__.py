"""QuPath projects and their .qpdata files, read and written without Java."""

from histobridge.formats.qupath.project import ProjectEntry, project_file, read_project

__all__ = ["ProjectEntry", "project_file", "read_project"]
