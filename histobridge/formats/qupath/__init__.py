"""QuPath projects and their .qpdata files, read and written without Java."""

from histobridge.formats.qupath.project import ProjectEntry, project_file, read_project
from histobridge.formats.qupath.review_project import add_to_review_project

__all__ = ["ProjectEntry", "add_to_review_project", "project_file", "read_project"]
