/*
 * Adds histobridge's results to the open image. Needs QuPath 0.4 or later.
 * For every image, choose Run > Run for project, or:
 *     QuPath script import_results.groovy -p project.qpproj --args /path/to/results --save
 *
 * Nothing is changed or removed. Results are imported once, so deleted objects stay deleted,
 * and an object is left out where an earlier prediction lies.
 */
import org.locationtech.jts.index.strtree.STRtree
import qupath.lib.common.ColorTools
import qupath.lib.common.GeneralTools
import qupath.lib.io.GsonTools
import qupath.lib.io.PathIO
import qupath.lib.objects.classes.PathClass

// The folder given to "histobridge segment --out". Write Windows paths as 'C:/results'.
def folder = ''

if (binding.hasVariable('args') && args)
    folder = args[0]
if (!folder || !new File(folder).isDirectory())
    throw new IOException('Set "folder" at the top of this script to the folder of the results.')

def imageData = getCurrentImageData()
def server = imageData.getServer()
def slide = GeneralTools.toPath(server.getURIs().first())?.getFileName()?.toString() ?: ''
def file = new File(folder, slide.replaceFirst(/(?i)(\.ome)?\.[^.]+$/, '') + '.geojson')
if (!file.isFile()) {
    println "Skipped ${slide}: there is no ${file}"
    return
}

// Results count pixels as QuPath's OpenSlide reader does, which starts at the scanned area.
def builder = GsonTools.getInstance().toJsonTree(server.getBuilder(), qupath.lib.images.servers.ImageServerBuilder.ServerBuilder).getAsJsonObject()
def header = file.withReader('UTF-8') { it.readLine() } ?: ''
def origin = header =~ /"origin":\[([-\d.]+),([-\d.]+)\]/
def hasBounds = origin.find() && (origin.group(1).toDouble() || origin.group(2).toDouble())
def settings = builder.toString()
def cropsToBounds = settings.contains('OpenslideServerBuilder') && !settings.contains('--no-crop')
def isWhole = builder.get('builderType').getAsString() in ['uri', 'pyramidize']
if (!isWhole || settings =~ /"--series","[1-9]/ || (hasBounds && !cropsToBounds)) {
    println "Skipped ${slide}: this entry shows another view of the slide than the results do"
    return
}

// Reviewers mark what they have checked with regions of this class.
def reviewed = PathClass.fromString('Reviewed', ColorTools.packRGB(0, 0, 0))
def project = getProject()
if (project && !project.getPathClasses().contains(reviewed)) {
    project.setPathClasses(project.getPathClasses() + reviewed)
    project.syncChanges()
}
if (PathIO.classLoader.getResource('qupath/lib/gui/QuPathGUI.class')) {
    def window = Class.forName('qupath.lib.gui.QuPathGUI').getInstance()
    if (window && !window.getAvailablePathClasses().contains(reviewed))
        Class.forName('javafx.application.Platform').runLater { window.getAvailablePathClasses().add(reviewed) }
}

def record = 'histobridge imported ' + UUID.nameUUIDFromBytes(file.bytes)
if (imageData.getProperty(record)) {
    println "Skipped ${slide}: it has had these results"
    return
}

def hierarchy = imageData.getHierarchy()
def existing = hierarchy.getFlattenedObjectList(null).findAll { it.hasROI() }
def ids = existing.collect { it.getID() } as Set
def earlier = new STRtree()
for (object in existing.findAll { it.getID().toString().startsWith('b21d6e00') }) {
    def outline = object.getROI().getGeometry()
    earlier.insert(outline.getEnvelopeInternal(), outline)
}
def results = PathIO.readObjects(file)
def added = results.findAll { object ->
    def outline = object.getROI().getGeometry()
    def covered = earlier.query(outline.getEnvelopeInternal()).sum(0) { it.intersection(outline).getArea() }
    !ids.contains(object.getID()) && covered <= outline.getArea() / 2
}
hierarchy.addObjects(added)
imageData.setProperty(record, file.getName())
println "Added ${added.size()} of ${results.size()} objects to ${slide}"
