"""Run as a script, with a job as JSON on stdin. An empty job only shows that QuPath starts.

Importing paquo starts a Java machine that reserves half the memory and cannot be stopped, so it
gets a process of its own. The project is opened read-only; the one output is a new data file.
"""

import json
import sys
from typing import Any


def run(job: dict[str, Any]) -> None:
    from paquo import java
    from paquo.projects import QuPathProject

    if not java.compatibility.supports_newer_addobject_and_pathclass:
        raise RuntimeError(f"version {java.qupath_version} does not keep objects' ids")
    if not job:
        return
    project = QuPathProject(job["project"], mode="r").java_object
    entry = next(e for e in project.getImageList() if str(e.getID()) == str(job["entry_id"]))
    builder = entry.getServerBuilder()
    links = java.JClass("java.util.HashMap")()
    for uri in builder.getURIs():
        links.put(uri, java.URI(job["slide_uri"]))
    server = builder.updateURIs(links).build()
    if job["existing"]:
        data = java.PathIO.readImageData(
            java.File(job["existing"]), None, server, java.BufferedImage
        )
    else:
        data = java.ImageData(server)
    addition = java.PathIO.readHierarchy(java.File(job["addition"]))
    data.getHierarchy().addObjects(java.ArrayList(addition.getRootObject().getChildObjects()))
    data.setProperty(f"histobridge {job['tag']}", "added")
    java.PathIO.writeImageData(java.File(job["output"]), data)
    server.close()


if __name__ == "__main__":
    try:
        run(json.load(sys.stdin))
    except Exception as error:
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
